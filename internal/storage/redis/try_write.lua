-- Makes a write that leaves nothing behind. It begins with growth, which a full Redis refuses.
--
-- KEYS: a hash, or a key that is absent
-- Returns: 1, or the write's error.
local result = redis.pcall('HSET', KEYS[1], '#none', '')
if type(result) == 'table' then return result end
redis.call('HDEL', KEYS[1], '#none')
return 1
