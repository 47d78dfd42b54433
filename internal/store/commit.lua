-- Commits to several shards, each behind its own fence and apart from the others.
--
-- KEYS: the shards
-- ARGV: the most bytes to load, then for each shard:
--         the fence expected; the numbers of fields to set, to remove and to load;
--         the fields and values to set; the fields to remove; the fields to load.
--       A commit that writes sets '#fence' first, to the next sequence. One that
--       sets nothing only checks the fence.
-- Returns, for each shard, one of:
--       0, then for each load its value, 0 if absent, or 1 if over the bytes;
--       1, and the fence found, which is not the caller's;
--       2, and the error of a command that changed nothing.
-- On a replica it fails as a whole.
local budget = tonumber(ARGV[1])
local out, n = {}, 0
local at, wrote = 2, false

-- unpack fails at a few thousand values.
local function chunked(command, key, from, to)
  for i = from, to, 1000 do
    redis.call(command, key, unpack(ARGV, i, math.min(i + 999, to)))
  end
end

for k = 1, #KEYS do
  local key, expected = KEYS[k], ARGV[at]
  local sets = at + 4
  local removes = sets + 2 * ARGV[at + 1]
  local loads = removes + ARGV[at + 2]
  at = loads + ARGV[at + 3]

  local status, detail = 0, nil
  local fence = redis.pcall('HGET', key, '#fence')
  if fence == expected then
    if removes > sets then
      -- Only the first write can fail, for want of memory, and then none is made.
      local first = math.min(sets + 1000, removes)
      local result = redis.pcall('HSET', key, unpack(ARGV, sets, first - 1))
      if type(result) == 'number' then
        wrote = true
        if first < removes then chunked('HSET', key, first, removes - 1) end
        if loads > removes then chunked('HDEL', key, removes, loads - 1) end
      else
        status, detail = 2, result.err
      end
    end
  elseif type(fence) == 'table' then
    status, detail = 2, fence.err
  elseif removes == sets or fence ~= ARGV[sets + 1] then
    -- Finding the next sequence instead means that this very commit is applied already.
    status, detail = 1, fence or ''
  end

  n = n + 1
  out[n] = status
  if status ~= 0 then
    n = n + 1
    out[n] = detail
  else
    for i = loads, at - 1 do
      local value = 1
      if budget > 0 then
        value = redis.call('HGET', key, ARGV[i])
        if value then budget = budget - #value else value = 0 end
      end
      n = n + 1
      out[n] = value
    end
  end
end

-- A master that has become a replica must not vouch for a fence. A write that
-- changes nothing finds that out, and its error makes the client dial anew.
-- It comes last, because a full Redis lets through every write after the first.
if not wrote then
  local probe = redis.pcall('HDEL', KEYS[1], '#none')
  if type(probe) == 'table' and string.find(probe.err, 'READONLY', 1, true) then
    return probe
  end
end
return out
