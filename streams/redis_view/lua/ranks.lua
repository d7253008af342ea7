-- Keeps posts in their feeds. A post's `state` holds what its entry does not: votes, a moderator's
-- actions, a newer model's prior, and the time of its first version.
local communities_key, voted_key, unranked_key, maturing_key = unpack(KEYS, 3, 6)
local MAX_MATURING = 100000
local everything, feeds = feed_at(7), {}
for n, community in ipairs(config.communities) do feeds[community] = feed_at(7 + n * FEED_KEYS) end

-- By id, with `false` for a post that has been taken out again.
local placed = {}
-- Posts come nearly in order of time, in which Redis sorts and inserts them fastest.
local in_order = {}

local function keep(post)
  placed[post.id], in_order[#in_order + 1] = post, post
end

local log, LN2 = math.log, math.log(2)
local function log2(value) return log(value) / LN2 end

-- scorers/posts/ranking.py explains this.
local function rank_of(born, popularity, tally)
  local prior = born + config.half_life * log2(math.max(popularity, 1e-4))
  if not tally or tally.votes == 0 then return prior end
  local lead = (tally.at - prior) / config.vote_half_life + log2(math.abs(tally.votes) / tally.scale)
  if tally.votes < 0 then
    return prior + config.vote_half_life * log2(math.max(1 - 2 ^ math.min(lead, 0), 0.01))
  end
  return prior + config.vote_half_life * (math.max(lead, 0) + log2(1 + 2 ^ -math.abs(lead)))
end

-- By feed, the ids to take out of it. One command for all costs a fraction of one for each.
local leaving = {}

local function unplace(id, community)
  placed[id] = false
  redis.call('ZREM', feeds[community].pinned, id)
  for _, feed in ipairs({everything, feeds[community]}) do
    leaving[feed] = leaving[feed] or {}
    leaving[feed][id] = true
  end
end

local function remove_leaving()
  for feed, set in pairs(leaving) do
    local ids = {}
    for id in pairs(set) do ids[#ids + 1] = id end
    for name, key in pairs(feed) do
      if name ~= 'pinned' then in_parts('ZREM', key, ids) end
    end
  end
end

local function time_in_feeds(id, community)
  local feed = feeds[community]
  if leaving[feed] and leaving[feed][id] then return placed[id] and placed[id].born end
  return tonumber(redis.call('ZSCORE', feed.times, id) or redis.call('ZSCORE', feed.new, id) or '')
    or (placed[id] and placed[id].born)
end

local function place(id, post, state)
  if state.removed and state.removed.on then return unplace(id, post.community) end
  local prior, pinned = state.prior, state.pinned and state.pinned.on and state.pinned.ranked_at
  local rescored = prior and prior.ranked_at * 1000 > (scored_millis(post) or 0)
  keep({
    id = id,
    community = post.community,
    born = state.born,
    hot = rank_of(state.born, rescored and prior.popularity or post.popularity, state.tally),
    top = state.tally and state.tally.score,
    moves = true,
  })
  if pinned then
    redis.call('ZADD', feeds[post.community].pinned, pinned, id)
    redis.call('EXPIRE', feeds[post.community].pinned, config.full_ttl)
  elseif state.pinned then
    redis.call('ZREM', feeds[post.community].pinned, id)
  end
  if state.pending then redis.call('SADD', unranked_key, id) end
end

local function is_newer(new, old)
  return not old or new.at > old.at or (new.at == old.at and new.ranked_at >= old.ranked_at)
end

-- Each part of the state keeps its latest change, in whatever order they come.
local function merge(id, state, change)
  local at = change.ranked_at
  state.born = math.min(state.born or math.huge, change.born or math.huge)
  if state.born == math.huge then state.born = nil end
  for _, name in ipairs({'removed', 'pinned'}) do
    if change[name] ~= nil and (not state[name] or at >= state[name].ranked_at) then
      state[name] = {on = change[name], ranked_at = at}
    end
  end
  if change.popularity and (not state.prior or at >= state.prior.ranked_at) then
    state.prior = {popularity = change.popularity, model = change.model, ranked_at = at}
  end
  if not change.at then return end
  local tally = {at = change.at, score = change.score, comments = change.comments, ranked_at = at}
  if change.rank and is_newer(change, state.tally) then
    if config.label_age and not state.tally then
      local due = math.max(change.born + config.label_age, at + config.grace)
      redis.call('ZADD', maturing_key, due, id)
    end
    tally.votes, tally.scale, tally.label = change.votes, change.scale, change.label
    state.tally = tally
  elseif not change.rank and is_newer(change, state.pending) then
    state.pending = tally
  end
  if state.pending and not is_newer(state.pending, state.tally) then
    state.pending = nil
    redis.call('SREM', unranked_key, id)
  end
end

-- Adds posts by one of their fields, and keeps the best config.size of the set.
local function add_best(ranks, times, posts, field)
  if times then drop_aged(ranks, times) end
  local last = redis.call('ZREVRANGE', ranks, config.size - 1, config.size - 1, 'WITHSCORES')[2]
  local bar, values, n = tonumber(last or '') or -math.huge, {}, 0
  if #posts > config.size then
    for _, post in ipairs(posts) do
      local value = post[field]
      if value and value >= bar then n = n + 1; values[n] = value end
    end
    if n > config.size then
      table.sort(values)
      bar = values[n - config.size + 1]
    end
  end
  local scores, dates, fallen = {}, {}, {}
  n = 0
  for _, post in ipairs(posts) do
    local value = post[field]
    if value and value >= bar and post.born > oldest then
      scores[n + 1], scores[n + 2], dates[n + 1], dates[n + 2], n = value, post.id, post.born, post.id, n + 2
    elseif value and post.moves then
      table.insert(fallen, post.id)
    end
  end
  in_parts('ZREM', ranks, fallen)
  in_parts('ZADD', ranks, scores)
  if times then
    in_parts('ZREM', times, fallen)
    in_parts('ZADD', times, dates)
    in_parts('ZREM', times, redis.call('ZRANGE', ranks, 0, -config.size - 1))
    redis.call('EXPIRE', times, config.max_age)
  end
  redis.call('ZREMRANGEBYRANK', ranks, 0, -config.size - 1)
  redis.call('EXPIRE', ranks, config.max_age)
end

local function add_to_feed(feed, posts, voted)
  add_best(feed.hot, feed.times, posts, 'hot')
  add_best(feed.new, nil, posts, 'born')
  if voted then add_best(feed.top, feed.top_times, posts, 'top') end
end

-- Where votes flow, a post that never gets one is a label too.
local function await_labels(posts)
  local dues = {}
  for _, post in ipairs(posts) do
    if not post.moves then
      table.insert(dues, math.max(post.born + config.unvoted_age, config.now - config.age + config.grace))
      table.insert(dues, post.id)
    end
  end
  in_parts('ZADD', maturing_key, dues)
end

local function update_feeds()
  remove_leaving()
  local all, by_community, any_voted = {}, {}, false
  for _, post in ipairs(in_order) do
    if placed[post.id] == post then
      local own = by_community[post.community] or {}
      own.voted = own.voted or post.top ~= nil
      by_community[post.community], own[#own + 1], all[#all + 1] = own, post, post
    end
  end
  if #all == 0 then return end
  for community, posts in pairs(by_community) do
    add_to_feed(feeds[community], posts, posts.voted)
    redis.call('ZADD', communities_key, config.now, community)
    if posts.voted then redis.call('ZADD', voted_key, config.now, community) end
    if config.label_age and redis.call('ZSCORE', voted_key, community) then await_labels(posts) end
    any_voted = any_voted or posts.voted
  end
  add_to_feed(everything, all, any_voted)
  redis.call('ZREMRANGEBYSCORE', communities_key, '-inf', oldest)
  redis.call('ZREMRANGEBYSCORE', voted_key, '-inf', oldest)
  redis.call('ZREMRANGEBYRANK', maturing_key, MAX_MATURING, -1)
  for n = 3, 6 do redis.call('EXPIRE', KEYS[n], config.full_ttl) end
end
