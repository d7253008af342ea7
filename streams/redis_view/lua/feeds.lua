-- Ranked feeds, shared by write.lua and page.lua.
-- A feed is two sorted sets of post ids: one by rank, and one by time to expire them.
local config = cjson.decode(ARGV[1])
local oldest = config.now - config.max_age

local function feed_keys(community)
  local suffix = community and ':' .. community or ''
  return config.prefix .. 'feed' .. suffix, config.prefix .. 'feed-times' .. suffix
end

local function remove_from(ranks, times, ids)
  for first = 1, #ids, 1000 do
    local last = math.min(first + 999, #ids)
    redis.call('ZREM', ranks, unpack(ids, first, last))
    redis.call('ZREM', times, unpack(ids, first, last))
  end
end

local function drop_aged(ranks, times)
  remove_from(ranks, times, redis.call('ZRANGEBYSCORE', times, '-inf', oldest))
end

