-- One page of a feed: its entries, and the cursor of the next page.
local ranks, times = feed_keys(config.community)
drop_aged(ranks, times)

local start = 0
if config.after_id then
  if tonumber(redis.call('ZSCORE', ranks, config.after_id) or '') == tonumber(config.after_rank) then
    start = redis.call('ZREVRANK', ranks, config.after_id) + 1
  else
    -- The last post seen has moved or gone. Its ties may repeat; none is skipped.
    start = redis.call('ZCOUNT', ranks, '(' .. config.after_rank, '+inf')
  end
end

-- One more than asked for tells whether there is another page.
local ids = redis.call('ZREVRANGE', ranks, start, start + config.limit)
local last = #ids > config.limit and ids[config.limit]
local keys = {}
for i = 1, math.min(#ids, config.limit) do keys[i] = config.prefix .. 'post:' .. ids[i] end
return {
  #keys > 0 and redis.call('MGET', unpack(keys)) or {},
  last and redis.call('ZSCORE', ranks, last) .. ' ' .. last,
}
