-- Takes, renews or releases the right to mark a cluster's shards, which one run has at a time.
--
-- KEYS: the lease
-- ARGV: 'take', 'renew' or 'release'; the run; the lease's life in milliseconds
-- Returns: 1 if the run had the lease or has it now, else 0.
local op, run, life = ARGV[1], ARGV[2], tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local since, holder = string.match(redis.call('HGET', KEYS[1], 'lease') or '0 ', '^(%d+) (.*)$')

if holder ~= run and (op ~= 'take' or math.abs(now - tonumber(since or 0)) <= life) then
  return {0}
end

-- Removing first also lets the write through on a full Redis.
redis.call('HDEL', KEYS[1], 'lease')
if op ~= 'release' then
  redis.call('HSET', KEYS[1], 'lease', string.format('%d', now) .. ' ' .. run)
end
return {1}
