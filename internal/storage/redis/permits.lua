-- Takes, prolongs and ends the holds on the counters that limit services.
--
-- KEYS: holds, in which each COUNTER ⇥ PERMIT has the time at which it lapses; counters, which counts them
-- ARGV: for each step the permit, 'take' or 'set', and the number of its holds;
--       then for each hold the counter, its limit, and the milliseconds for which it lasts
-- Returns: for each step the index from 0 of the hold whose counter is full, or -1.
local holds, counters = KEYS[1], KEYS[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function count(counter) return tonumber(redis.call('HGET', counters, counter) or 0) end

local function drop(hold, counter)
  if redis.call('ZREM', holds, hold) == 0 then return end
  local left = count(counter) - 1
  if left > 0 then redis.call('HSET', counters, counter, left) else redis.call('HDEL', counters, counter) end
end

-- Removing first also lets the writes through on a full Redis.
redis.call('HDEL', counters, '#none')
-- Now is rounded down, so a hold lapses only in the millisecond after its time.
for _, hold in ipairs(redis.call('ZRANGEBYSCORE', holds, '-inf', string.format('(%d', now), 'LIMIT', 0, 1000)) do
  drop(hold, string.match(hold, '^[^\t]*'))
end

local out, at = {}, 1
while at <= #ARGV do
  local permit, take, first, last = ARGV[at], ARGV[at + 1] == 'take', at + 3, at + 3 * tonumber(ARGV[at + 2])
  local full = -1
  for i = first, take and last or 0, 3 do
    if count(ARGV[i]) >= tonumber(ARGV[i + 1]) and not redis.call('ZSCORE', holds, ARGV[i] .. '\t' .. permit) then
      full = (i - first) / 3
      break
    end
  end
  for i = first, full < 0 and last or 0, 3 do
    local counter, lasts = ARGV[i], tonumber(ARGV[i + 2])
    local hold = counter .. '\t' .. permit
    if lasts == 0 then
      drop(hold, counter)
    elseif take or redis.call('ZSCORE', holds, hold) then
      if redis.call('ZADD', holds, string.format('%d', now + lasts), hold) == 1 then
        redis.call('HSET', counters, counter, count(counter) + 1)
      end
    end
  end
  out[#out + 1], at = full, last + 3
end
return out
