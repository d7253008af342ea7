-- A community's feeds, shared by write.lua and page.lua. keys.py names its six sorted sets.
local config = cjson.decode(ARGV[1])
local oldest = config.now - config.max_age
local FEED_KEYS = 6

local function feed_at(first)
  local hot, times, new, top, top_times, pinned = unpack(KEYS, first, first + FEED_KEYS - 1)
  return {hot = hot, times = times, new = new, top = top, top_times = top_times, pinned = pinned}
end

-- Lua unpacks only a few thousand values at once.
local function in_parts(command, key, values)
  for first = 1, #values, 2000 do
    redis.call(command, key, unpack(values, first, math.min(first + 1999, #values)))
  end
end

-- A ranked set has a twin by time, which tells when its posts expire.
local function drop_aged(ranks, times)
  in_parts('ZREM', ranks, redis.call('ZRANGEBYSCORE', times, '-inf', oldest))
  redis.call('ZREMRANGEBYSCORE', times, '-inf', oldest)
end
