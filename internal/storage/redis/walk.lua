-- Takes one step of a scan over a shard's entities, and says which server took it.
--
-- KEYS: the shard
-- ARGV: the server that gave the cursor; the cursor; how many fields to look at
-- Returns: what names this run of this server, or '' if it does not say; the next cursor; the bytes of the values; then the fields.
local info = redis.pcall('INFO', 'server')
local server = type(info) == 'string' and string.match(info, 'run_id:(%w+)') or ''
-- Each run of a server hashes in its own way, so another's cursor would skip fields.
local step = redis.call('HSCAN', KEYS[1], server == ARGV[1] and ARGV[2] or '0', 'MATCH', 'e:*', 'COUNT', ARGV[3])
local out = {server, step[1], 0}
for i = 1, #step[2], 2 do
  out[#out + 1], out[3] = step[2][i], out[3] + #step[2][i + 1]
end
return out
