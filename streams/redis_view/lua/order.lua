-- Which of an id's records is the latest. scorers/events/ordering.py states the rules.
-- Events from feedscore 0.1 have no source.timestamp and no source.topic_id.

local function number(value)
  return type(value) == 'number' and value or nil
end

-- Whatever else a key may hold is overwritten.
local function decoded(json)
  if not json then return nil end
  local _, value = pcall(cjson.decode, json)
  return type(value) == 'table' and value or nil
end

local function source(event)
  return type(event.source) == 'table' and event.source or {}
end

local function scored_millis(event)
  local y, m, d, hour, minute, second =
    tostring(event.scored_at):match('^(%d+)-(%d+)-(%d+)T(%d+):(%d+):([%d.]+)')
  if not y then return nil end
  y, m = y - (tonumber(m) <= 2 and 1 or 0), (m + 9) % 12
  local leap_days = math.floor(y / 4) - math.floor(y / 100) + math.floor(y / 400)
  local days = 365 * y + leap_days + math.floor((153 * m + 2) / 5) + d - 719469
  return (((days * 24 + hour) * 60 + minute) * 60 + second) * 1000
end

-- A record was sent no later than it was scored.
local function sent_millis(event)
  return number(source(event).timestamp) or scored_millis(event)
end

local function effect(event)
  return event.deleted == true and 2 or event.deleted == false and 1 or 0
end

local function follows(new, old)
  local a, b = source(new), source(old)
  local mine, theirs = sent_millis(new), sent_millis(old)
  local one_life = type(a.topic_id) ~= 'string' or type(b.topic_id) ~= 'string' or a.topic_id == b.topic_id
  if a.topic == b.topic and a.partition == b.partition and one_life then
    if a.offset == b.offset then return (new.correction or -1) >= (old.correction or -1) end
    -- Where only one has a timestamp, the times can still show that the topic was created anew.
    if a.timestamp and not b.timestamp and theirs and mine > theirs then return true end
    if b.timestamp and not a.timestamp and mine and theirs > mine then return false end
    return a.offset > b.offset
  end
  if not (mine and theirs) or (a.timestamp and not b.timestamp) then return true end
  if mine ~= theirs then return mine > theirs end
  if effect(new) ~= effect(old) then return effect(new) > effect(old) end
  return a.partition >= b.partition
end

local function supersedes(new, old)
  if number(new.revision) and number(old.revision) then
    if new.revision ~= old.revision then return new.revision > old.revision end
    if (effect(new) == 2) ~= (effect(old) == 2) then return effect(new) == 2 end
  end
  return follows(new, old)
end

local function raise_removed(marker, revision)
  if number(revision) and revision > (marker.removed or -1) then marker.removed = revision end
end

-- Whether a marker keeps an upsert away. It may raise the marker's `removed`.
local function removes(marker, upsert)
  if not marker or (marker.by_key and source(upsert).unrelated_key) then return false end
  if not number(upsert.revision) or number(marker.revision) then return not supersedes(upsert, marker) end
  if not follows(upsert, marker) then
    raise_removed(marker, upsert.revision)
    return true
  end
  local removed = marker.removed or -1
  return upsert.revision < removed or (upsert.revision == removed and effect(marker) == 2)
end
