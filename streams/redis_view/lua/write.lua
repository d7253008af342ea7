-- Writes the outputs at offsets config.start to config.stop of one partition, if they come next.
-- Returns the offset that does come next. For each id, the latest event wins.
-- ARGV[2] has, for each: its id and, for a post, its community, popularity and two times.
-- ARGV[3] has a line of JSON for each. One that opens with {"deleted" is a marker: its entry goes,
-- and the marker keeps it away.
local position = tonumber(redis.call('HGET', config.progress, config.partition) or 0)
if position ~= config.start then return position end
-- A full Redis refuses a script only at its first write, and only if that write takes memory.
redis.call('HSET', config.progress, config.partition, position)

local entries = config.prefix .. config.noun .. ':'
local markers = config.prefix .. 'deleted:' .. config.noun .. ':'
local ttl = tostring(config.ttl)
local all_ranks, all_times = feed_keys(nil)

-- Whatever else a key may hold is overwritten.
local function decoded(json)
  if not json then return nil end
  local _, event = pcall(cjson.decode, json)
  return type(event) == 'table' and event or nil
end

local function revision(event)
  return type(event.revision) == 'number' and event.revision
end

local function or_never(time)
  return type(time) == 'number' and time or math.huge
end

local function is_stale(new, old)
  if revision(new) and revision(old) then
    if new.revision ~= old.revision then return new.revision < old.revision end
    if old.deleted and not new.deleted then return true end
  end
  -- Offsets order only the records of one partition.
  local a, b = new.source, old.source or {}
  if a.topic ~= b.topic or a.partition ~= b.partition then return false end
  if a.offset ~= b.offset then return a.offset < b.offset end
  return (new.correction or -1) < (old.correction or -1)
end

-- Takes a post out of its feeds, and gives the time that it had there.
local function unrank(id, community)
  local ranks, times = feed_keys(community)
  local time = redis.call('ZSCORE', times, id) or redis.call('ZSCORE', all_times, id)
  remove_from(ranks, times, {id})
  remove_from(all_ranks, all_times, {id})
  return tonumber(time or '')
end

local function add_to_feed(community, posts)
  local ranks, times = feed_keys(community)
  drop_aged(ranks, times)
  local last = redis.call('ZREVRANGE', ranks, config.size - 1, config.size - 1, 'WITHSCORES')[2]
  local bar = tonumber(last or '') or -math.huge
  for _, post in ipairs(posts) do
    if post.rank >= bar then
      redis.call('ZADD', ranks, post.rank, post.id)
      redis.call('ZADD', times, post.time, post.id)
    end
  end
  remove_from(ranks, times, redis.call('ZRANGE', ranks, 0, -config.size - 1))
  redis.call('EXPIRE', ranks, config.max_age)
  redis.call('EXPIRE', times, config.max_age)
end

local ranked, lines, done = {}, ARGV[3], 0
for _, about in ipairs(cjson.decode(ARGV[2])) do
  local id, community, popularity, created, sent = unpack(about)
  local line_end = lines:find('\n', done + 1, true)
  local entry, marker, value = entries .. id, markers .. id, lines:sub(done + 1, line_end - 1)
  done = line_end
  local stored = redis.call('MGET', entry, marker)
  local old = decoded(stored[1] or stored[2])
  if not (old and is_stale(cjson.decode(value), old)) then
    local earlier = ranked[id] and ranked[id].time
    ranked[id] = nil
    if old and old.community then earlier = unrank(id, old.community) or earlier end

    if value:sub(1, 10) == '{"deleted"' then
      -- With no revision of its own, a marker stands for the one that it removed.
      if old and revision(old) then
        value = value:gsub('"revision":null', string.format('"revision":%.0f', old.revision), 1)
      end
      redis.call('SET', marker, value, 'EX', ttl)
      redis.call('DEL', entry)
    else
      redis.call('SET', entry, value, 'EX', ttl)
      if stored[2] then redis.call('DEL', marker) end
    end

    if config.noun == 'review' then
      local queue, doubt = config.prefix .. 'queue:review', about[2]
      if doubt then redis.call('ZADD', queue, doubt, id) else redis.call('ZREM', queue, id) end
      redis.call('ZREMRANGEBYRANK', queue, 0, -1001)
      redis.call('EXPIRE', queue, config.progress_ttl)
    end

    -- Neither a date in the future nor an edit makes a post younger.
    local time = math.min(config.now, or_never(earlier), or_never(created), or_never(sent) / 1000)
    if popularity and time > oldest then
      -- This orders as popularity * 2 ^ (-age / half_life) does, at every moment.
      local rank = time + config.half_life * math.log(math.max(popularity, 1e-4)) / math.log(2)
      ranked[id] = {id = id, community = community, time = time, rank = rank}
    end
  end
end

local all, by_community = {}, {}
for _, post in pairs(ranked) do
  by_community[post.community] = by_community[post.community] or {}
  table.insert(by_community[post.community], post)
  table.insert(all, post)
end
for community, posts in pairs(by_community) do add_to_feed(community, posts) end
if #all > 0 then add_to_feed(nil, all) end

redis.call('HSET', config.progress, config.partition, config.stop)
redis.call('EXPIRE', config.progress, config.progress_ttl)
return config.stop
