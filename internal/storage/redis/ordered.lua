-- Begins each script that reads a shard's order.
--
-- Returns the first names between two bounds, or for a limit below zero the last, from the end.
-- A limit of zero returns none, and their count.
local function ordered(key, min, max, limit)
  if limit > 0 then return redis.call('ZRANGEBYLEX', key, min, max, 'LIMIT', 0, limit), 0 end
  if limit < 0 then return redis.call('ZREVRANGEBYLEX', key, max, min, 'LIMIT', 0, -limit), 0 end
  return {}, redis.call('ZLEXCOUNT', key, min, max)
end

