-- Asks what memory a shard's hash takes. Redis visits each field for that, and copies none.
--
-- KEYS: the shard
-- ARGV: the most fields that it may have
-- Returns: the bytes, or 0 if it has more or the server does not tell.
local key = KEYS[1]

-- The ACL is asked first, since Redis logs each denial.
local function try(...)
  local told, allowed = pcall(redis.acl_check_cmd, ...)
  return told and allowed and tonumber(redis.pcall(...))
end

local fields = try('HLEN', key)
return fields and fields <= tonumber(ARGV[1]) and try('MEMORY', 'USAGE', key, 'SAMPLES', '0') or 0
