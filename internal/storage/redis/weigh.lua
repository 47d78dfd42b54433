-- Takes one step over a shard's fields, and returns the lengths of their values.
--
-- KEYS: the shard
-- ARGV: the cursor; the work, in fields; how many bytes are as much work as a field
-- Returns: the next cursor; then each field's name and length, and for a Meta also the length after its first line.
--
-- HSCAN is the one way to the fields that every ACL allows, and it copies their values. So it
-- starts with a few, and takes more at a time only while they are small.
local cursor, work, workBytes = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local out, n, few = {''}, 1, 2
repeat
  local page = redis.call('HSCAN', KEYS[1], cursor, 'COUNT', few)
  local found, bytes = page[2], 0
  for i = 1, #found, 2 do
    local name, value = found[i], found[i + 1]
    out[n + 1], out[n + 2], n, bytes = name, #value, n + 2, bytes + #name + #value
    if string.sub(name, 1, 2) == 'x:' then
      n = n + 1
      out[n] = #value - (string.find(value, '\n', 1, true) or #value)
    end
  end
  cursor, work = page[1], work - math.max(#found / 2, 1) - bytes / workBytes
  few = bytes > few * workBytes and 2 or math.min(2 * few, 16)
until cursor == '0' or work <= 0
out[1] = cursor
return out
