-- Takes one step of a scan over the names of a shard's fields. It follows scan.lua.
--
-- KEYS: the shard
-- ARGV: the server that gave the cursor; the cursor; the pattern of the fields; how many fields to look at
-- Returns: this server; the next cursor; then the names. If another server gave the cursor, the scan has begun again.
local this = server()
local cursor, names = scan(KEYS[1], this == ARGV[1] and ARGV[2] or '0', ARGV[3], ARGV[4])
local out = {this, cursor}
for _, name in ipairs(names) do out[#out + 1] = name end
return out
