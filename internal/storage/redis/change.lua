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

-- Fields go to Redis a few hundred at a time, since unpack fails at a few thousand values.
local chunk = 500

local expected = cjson.decode(ARGV[2])
for from = 1, #expected, 2 * chunk do
  local fields = {}
  for i = from, math.min(from + 2 * chunk - 1, #expected), 2 do fields[#fields + 1] = expected[i] end
  local found = redis.call('HMGET', view, unpack(fields))
  for n = 1, #fields do
    if (found[n] or '') ~= expected[from + 2 * n - 1] then
      return {0, head}
    end
  end
end
if lastBeat ~= '' and tonumber(redis.call('ZSCORE', beats, ends) or 0) ~= tonumber(lastBeat) then
  return {0, head}
end

-- A full Redis refuses only a script's first write, and never a removal. With
-- this one first, members come and go and shards move even then.
redis.call('ZREM', beats, ends)

local id = string.format('%d', tonumber(string.match(head, '^%d+') or 0) + 1) .. ':' .. ARGV[1]
-- A large change leaves fewer entries. The n-th oldest then has at most 4 MiB / n,
-- so all but the oldest have less than 27 MiB together.
local keep = math.max(1, math.min(1024, math.floor(4194304 / #ARGV[3])))
local cursor = redis.call('XADD', log, 'MAXLEN', keep, '*', 'id', id, 'prev', head, 'changes', ARGV[3])
local changes = cjson.decode(ARGV[3])
local from = 1
while from < #changes do
  local to = from + 1
  if changes[to] == '' then
    redis.call('HDEL', view, changes[from])
  else
    while to < #changes and to - from < 2 * chunk and changes[to + 2] ~= '' do to = to + 2 end
    redis.call('HSET', view, unpack(changes, from, to))
  end
  from = to + 1
end
redis.call('HSET', view, 'head', id, 'cursor', cursor)

if joins ~= '' then
  local time = redis.call('TIME')
  redis.call('ZADD', beats, string.format('%d', time[1] * 1000 + math.floor(time[2] / 1000)), joins)
end
return {1, id}
