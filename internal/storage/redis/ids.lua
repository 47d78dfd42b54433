-- Takes one step of a scan over a shard, and leaves out the values, which
-- HSCAN itself cannot before Redis 7.4.
--
-- KEYS: the shard
-- ARGV: the scan's cursor; the pattern of the fields; how many fields to look at
-- Returns: the next cursor, then the fields.
local step = redis.call('HSCAN', KEYS[1], ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
local out = {step[1]}
for i = 1, #step[2], 2 do
  out[#out + 1] = step[2][i]
end
return out
