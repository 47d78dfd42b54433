-- Replaces one observer's report, drops the expired ones and lists the rest.
--
-- KEYS: reports
-- ARGV: the observer's id, or '' only to read; its report; the milliseconds for which that holds
-- Returns: observer, report, ... to a reader; nothing to an observer.
local reports, observer = KEYS[1], ARGV[1]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

if observer ~= '' then
  -- Removing first lets the write through on a full Redis.
  local known = redis.call('HDEL', reports, observer) == 1
  redis.call('HSET', reports, observer, string.format('%d', now + tonumber(ARGV[3])) .. ' ' .. ARGV[2])
  -- Only a new observer adds a field, so only it need look for those that have expired.
  if known then return {} end
end

local out = {}
local all = redis.call('HGETALL', reports)
for i = 1, #all, 2 do
  local expires, report = string.match(all[i + 1], '^(%d+) (.*)$')
  if not expires or tonumber(expires) <= now then
    redis.call('HDEL', reports, all[i])
  elseif observer == '' then
    out[#out + 1] = all[i]
    out[#out + 1] = report
  end
end
return out
