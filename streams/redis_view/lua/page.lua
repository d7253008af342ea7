-- Returns the best config.depth ids of each feed in KEYS, with their scores, and its pinned ids.
local found = {}
for first = 1, #KEYS, FEED_KEYS do
  local feed = feed_at(first)
  drop_aged(feed[config.sort], ({hot = feed.times, new = feed.new, top = feed.top_times})[config.sort])
  local best = redis.call('ZREVRANGE', feed[config.sort], 0, config.depth - 1, 'WITHSCORES')
  table.insert(found, {best, config.pins and redis.call('ZREVRANGE', feed.pinned, 0, -1, 'WITHSCORES') or {}})
end
return cjson.encode(found)
