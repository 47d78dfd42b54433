-- Begins the scripts that write to a shard which no worker has acquired.
--
-- KEYS: the shard, its schedule, its queue, its order
-- Carries out the operations that end ARGV: each a command, the number of its key, and two arguments.
local function apply(from)
  for i = from, #ARGV, 4 do
    local removes = ARGV[i] == 'HDEL' or ARGV[i] == 'ZREM'
    redis.call(ARGV[i], KEYS[tonumber(ARGV[i + 1])], unpack(ARGV, i + 2, removes and i + 2 or i + 3))
  end
end

