-- Applies outputs to one shard. Their order does not matter, and a repeat changes nothing.
-- KEYS: the shard's shared keys, the feeds of config.communities, then each output's own keys.
-- ARGV[2] has a list for each output: its type, then what Redis should not have to parse it for.
-- ARGV[3] has a line of JSON for each.
-- Returns the communities whose feeds must be declared too, having written nothing; or else, for
-- each of config.parts, the offset up to which its partition is now written with no gap.
local ENTRY, MARKER, CHANGE = 0, 1, 2
local MAX_QUEUE = 1000
local progress_key, queue_key = KEYS[1], KEYS[2]
local outputs, lines, ttl = cjson.decode(ARGV[2]), ARGV[3], tostring(config.ttl)
local is_post, stride = config.noun == 'post', config.noun == 'post' and 3 or 2
local first_key = #KEYS - #outputs * stride + 1

local held = {}
for first = first_key, #KEYS, 3000 do
  for n, json in ipairs(redis.call('MGET', unpack(KEYS, first, math.min(first + 2999, #KEYS)))) do
    if json then held[KEYS[first + n - 1]] = decoded(json) end
  end
end
local undeclared = {}
for _, value in pairs(held) do
  if type(value.community) == 'string' and not feeds[value.community] then undeclared[value.community] = true end
end
if is_post and next(undeclared) then
  local names = {}
  for community in pairs(undeclared) do table.insert(names, community) end
  return {'declare', names}
end
-- A full Redis refuses a script only at its first write, and only if that write takes memory.
redis.call('HSETNX', progress_key, config.parts[1][1], 0)

-- An entry that this script wrote is parsed only if its id comes again.
local function get(key)
  if type(held[key]) == 'string' then held[key] = cjson.decode(held[key]) end
  return held[key]
end

local function set(key, json, value)
  redis.call('SET', key, json, 'EX', ttl)
  held[key] = value or json
end

-- cjson would round a revision to 14 digits.
local function set_marker(key, json, marker)
  json = (json or redis.call('GET', key)):gsub(',"removed":%d+}$', '}')
  if marker.removed then json = string.format('%s,"removed":%.0f}', json:sub(1, -2), marker.removed) end
  set(key, json, marker)
end

local function set_doubt(id, doubt)
  if doubt then redis.call('ZADD', queue_key, doubt, id) else redis.call('ZREM', queue_key, id) end
end

-- Returns the entry that is left, and whether it is the new one.
local function apply(kind, json, entry_key, marker_key)
  local new, entry, marker, is_new = cjson.decode(json), get(entry_key), get(marker_key), false
  local removed, marker_json = marker and marker.removed, nil
  if kind == ENTRY then
    is_new = not removes(marker, new) and (not entry or supersedes(new, entry))
    if is_new then entry = new; set(entry_key, json, new) end
  elseif not marker or (supersedes(new, marker) and not (new.by_key and source(marker).unrelated_key)) then
    if marker then raise_removed(new, marker.removed); raise_removed(new, marker.revision) end
    marker, marker_json = new, json
  else
    raise_removed(marker, new.revision)
  end
  if entry and removes(marker, entry) then
    entry, held[entry_key] = nil, nil
    redis.call('DEL', entry_key)
  end
  if marker and (marker_json or marker.removed ~= removed) then set_marker(marker_key, marker_json, marker) end
  return entry, is_new
end

local function apply_to_post(id, about, json, entry_key, marker_key, state_key)
  local old, state = get(entry_key), get(state_key) or {}
  local post = old
  if old and not feeds[old.community] then old, post, held[entry_key] = nil, nil, nil end
  if about[1] == CHANGE then
    merge(id, state, cjson.decode(json))
  else
    post = apply(about[1], json, entry_key, marker_key)
  end
  if old and not (state.born and about[1] == CHANGE) then
    -- Neither an edit nor a backfill makes a post younger.
    local sent = sent_millis(old)
    local known = time_in_feeds(id, old.community) or (sent and sent > 0 and sent / 1000) or config.now
    state.born = math.min(state.born or known, known)
  end
  if about[1] == ENTRY then state.born = math.min(state.born or about[4], about[4]) end
  if old and not (post and post.community == old.community) then unplace(id, old.community) end
  if post then place(id, post, state) end
  if next(state) then set(state_key, cjson.encode(state), state) end
end

local done, id_start = 0, #config.entries + 1
for n, about in ipairs(outputs) do
  local at, line_end = first_key + (n - 1) * stride, lines:find('\n', done + 1, true)
  local entry_key, marker_key, state_key = KEYS[at], KEYS[at + 1], KEYS[at + 2]
  local id, json = entry_key:sub(id_start), lines:sub(done + 1, line_end - 1)
  done = line_end
  if about[1] == ENTRY and not (held[entry_key] or held[marker_key] or (is_post and held[state_key])) then
    set(entry_key, json)
    if is_post then
      keep({id = id, community = about[2], born = about[4], hot = rank_of(about[4], about[3])})
    elseif about[2] then
      set_doubt(id, about[2])
    end
  elseif is_post then
    apply_to_post(id, about, json, entry_key, marker_key, state_key)
  else
    local entry, is_new = apply(about[1], json, entry_key, marker_key)
    if config.noun == 'review' and (is_new or not entry) then set_doubt(id, entry and about[2]) end
  end
end
if is_post then update_feeds() end
if config.noun == 'review' then
  redis.call('ZREMRANGEBYRANK', queue_key, 0, -MAX_QUEUE - 1)
  redis.call('EXPIRE', queue_key, config.full_ttl)
end

local reached = {}
for n, part in ipairs(config.parts) do
  local partition, start, stop = unpack(part)
  reached[n] = tonumber(redis.call('HGET', progress_key, partition) or 0)
  if start <= reached[n] and reached[n] < stop then
    reached[n] = stop
    redis.call('HSET', progress_key, partition, string.format('%.0f', stop))
  end
end
redis.call('EXPIRE', progress_key, config.full_ttl)
return {'written', reached}
