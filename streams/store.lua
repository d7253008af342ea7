-- Writes one batch of outcomes. For each id, the latest wins.
-- ARGV: TTL, entry prefix, marker prefix, then an id and a JSON value for each outcome.
-- A value that opens with {"deleted" is a marker: its entry goes, and the marker keeps it away.
local ttl, entries, markers = ARGV[1], ARGV[2], ARGV[3]

local function revision(event)
  return type(event.revision) == 'number' and event.revision
end

local function is_stale(new, old)
  if revision(new) and revision(old) then
    if new.revision ~= old.revision then return new.revision < old.revision end
    if old.deleted and not new.deleted then return true end
  end
  -- Offsets order only the records of one partition.
  return new.source.partition == old.source.partition and new.source.offset < old.source.offset
end

for i = 4, #ARGV, 2 do
  local entry, marker, value = entries .. ARGV[i], markers .. ARGV[i], ARGV[i + 1]
  local stored = redis.call('MGET', entry, marker)
  local old = stored[1] or stored[2]
  old = old and cjson.decode(old)
  if not (old and is_stale(cjson.decode(value), old)) then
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
  end
end
