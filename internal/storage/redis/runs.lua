-- Adds and removes the marks of processes that are handling a message.
--
-- KEYS: runs, in which a message's field holds the time of its latest mark and then the processes
-- ARGV: the process; the marks' life in milliseconds; then for each step 'try', 'begin', 'undo' or 'end', and the message
-- Returns: for each step, how many other processes had a mark.
local key, process, life = KEYS[1], ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Returns the processes, each after a space.
local function standing(value)
  local since, processes = string.match(value or '', '^(%d+)(.*)$')
  return since and now - tonumber(since) < life and processes or ''
end

-- Each run removes a few lapsed marks. Removing first also lets the writes through on a full Redis.
redis.call('HDEL', key, '#none')
local some = redis.call('HSCAN', key, 0, 'COUNT', 16)[2]
for i = 1, #some, 2 do
  if standing(some[i + 1]) == '' then redis.call('HDEL', key, some[i]) end
end

local out = {}
for i = 3, #ARGV, 2 do
  local verb, message, others, count = ARGV[i], ARGV[i + 1], '', 0
  for other in string.gmatch(standing(redis.call('HGET', key, message)), '%S+') do
    if other ~= process then others, count = others .. ' ' .. other, count + 1 end
  end
  if verb == 'end' or verb == 'undo' and count == 0 then
    redis.call('HDEL', key, message)
  elseif verb == 'undo' then
    redis.call('HSET', key, message, string.format('%d', now) .. others)
  elseif verb == 'begin' or count == 0 then
    redis.call('HSET', key, message, string.format('%d', now) .. others .. ' ' .. process)
  end
  out[#out + 1] = count
end
return out
