-- Reads fields of a shard for an export. An entity comes with its timers and
-- its events, so that the three are of one moment.
--
-- KEYS: the shard
-- ARGV: the bytes after which to stop; the most events of one entity; then the fields
-- Returns: how many of the fields it has dealt with, then fields and values in turn.
local budget, mostEvents, out = tonumber(ARGV[1]), tonumber(ARGV[2]), {0}

local function read(field)
  local value = redis.call('HGET', KEYS[1], field)
  if value then
    out[#out + 1] = field
    out[#out + 1] = value
    budget = budget - #value
  end
  return value
end

for i = 3, #ARGV do
  local id = string.sub(ARGV[i], 3)
  local extra = read(ARGV[i]) and string.sub(ARGV[i], 1, 2) == 'e:' and read('x:' .. id)
  if extra then
    local head = string.match(extra, '^[^\n]*')
    local trimmed = tonumber(string.match(head, '"trimmed":(%d+)') or 0)
    local last = tonumber(string.match(head, '"last":(%d+)') or 0)
    -- Counting from 1 keeps a damaged number from holding Redis in this loop.
    for n = 1, math.min(last - trimmed, mostEvents) do
      read('v:' .. id .. '\t' .. string.format('%d', trimmed + n))
    end
  end
  out[1] = i - 2
  if budget <= 0 then break end
end
return out
