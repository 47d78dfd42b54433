-- Renews a member's lease and lists the members whose heartbeats are late.
--
-- KEYS: beats
-- ARGV: the member's UID; the milliseconds after which a heartbeat is late
-- Returns: 0 if the member has no lease. Else 1, then UID, last heartbeat, ...
local beats, uid, late = KEYS[1], ARGV[1], tonumber(ARGV[2])

-- Removing first tells whether there is a lease, and lets the write through on
-- a full Redis, which refuses only a script's first write.
if redis.call('ZREM', beats, uid) == 0 then
  return {0}
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', beats, string.format('%d', now), uid)

local out = {1}
local function list(min, max)
  local found = redis.call('ZRANGEBYSCORE', beats, min, max, 'WITHSCORES')
  for i = 1, #found, 2 do
    out[#out + 1] = found[i]
    out[#out + 1] = tonumber(found[i + 1])
  end
end
list('-inf', string.format('%d', now - late))
-- After the clock has stepped back, a dead member's last heartbeat lies ahead.
list(string.format('%d', now + late), '+inf')
return out
