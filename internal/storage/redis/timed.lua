-- Takes, renews or releases a timed lock.
--
-- KEYS: view, timed
-- ARGV: 'take', 'renew' or 'release'; the lock's name; the id of one run under it;
--       the milliseconds for which it holds; for 'take', the record that the view's lock must have
-- Returns: 1 if the run holds the lock now, else 0.
local op, name, run = ARGV[1], ARGV[2], ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local expires, holder = string.match(redis.call('HGET', KEYS[2], name) or '0 ', '^(%d+) (.*)$')

if holder ~= run and (op ~= 'take' or tonumber(expires) > now) then
  return {0}
elseif op == 'take' and redis.call('HGET', KEYS[1], 'lock/' .. name) ~= ARGV[5] then
  return {0}
end

-- Removing first also lets the write through on a full Redis.
redis.call('HDEL', KEYS[2], name)
if op == 'release' then
  return {0}
end
-- A late copy of an earlier step must not shorten the time that the run counts on.
expires = math.max(now + tonumber(ARGV[4]), holder == run and tonumber(expires) or 0)
redis.call('HSET', KEYS[2], name, string.format('%d', expires) .. ' ' .. run)
return {1}
