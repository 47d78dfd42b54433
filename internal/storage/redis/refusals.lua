-- Counts the writes that the master has refused for memory, whoever made them.
--
-- KEYS: any key of the master
-- Returns: the count, or 0 where INFO is denied.
local info = redis.pcall('INFO', 'errorstats')
return type(info) == 'string' and tonumber(string.match(info, 'errorstat_OOM:count=(%d+)')) or 0
