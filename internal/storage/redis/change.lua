-- Changes the view and appends the change to its stream, if the view is as expected.
--
-- KEYS: view, log, beats
-- ARGV: the change's random id
--       expected: a JSON array of field, value, ...; '' for an absent field
--       changes:  the same; '' removes the field
--       the UID of a member that joins, or ''
--       the UID of a member that goes down, or ''
--       the last heartbeat that this member must still have, or ''
-- Returns: 1 if applied or 0 if not, and the head afterwards.
local view, log, beats = KEYS[1], KEYS[2], KEYS[3]
local joins, ends, lastBeat = ARGV[4], ARGV[5], ARGV[6]
local head = redis.call('HGET', view, 'head') or ''

local expected = cjson.decode(ARGV[2])
for i = 1, #expected, 2 do
  if (redis.call('HGET', view, expected[i]) or '') ~= expected[i + 1] then
    return {0, head}
  end
end
if lastBeat ~= '' and tonumber(redis.call('ZSCORE', beats, ends) or 0) ~= tonumber(lastBeat) then
  return {0, head}
end

-- A full Redis refuses only a script's first write, and never a removal. With
-- this one first, members come and go and shards move even then.
redis.call('ZREM', beats, ends)

local id = string.format('%d', tonumber(string.match(head, '^%d+') or 0) + 1) .. ':' .. ARGV[1]
local cursor = redis.call('XADD', log, 'MAXLEN', 1024, '*', 'id', id, 'prev', head, 'changes', ARGV[3])
local changes = cjson.decode(ARGV[3])
for i = 1, #changes, 2 do
  if changes[i + 1] == '' then
    redis.call('HDEL', view, changes[i])
  else
    redis.call('HSET', view, changes[i], changes[i + 1])
  end
end
redis.call('HSET', view, 'head', id, 'cursor', cursor)

if joins ~= '' then
  local time = redis.call('TIME')
  redis.call('ZADD', beats, string.format('%d', time[1] * 1000 + math.floor(time[2] / 1000)), joins)
end
return {1, id}
