-- Loads, checks or changes one entity of a persistent local region, by its version.
--
-- KEYS: the shard
-- ARGV: the region's generation; the entity's field; 'load', 'check' or 'swap';
--       the version expected, or '' for absent; the new version and value, or '' and '' to remove
-- Returns: 0 and, for a load, the value or ''; 1 for another version; 2 for a later generation.
local key, generation, field, op = KEYS[1], tonumber(ARGV[1]), ARGV[2], ARGV[3]
local record = redis.call('HMGET', key, '#generation', '#fence', field)
local stored, value = tonumber(record[1] or 0), record[3] or ''

if stored > generation then
  return {2, ''}
elseif stored < generation then
  -- From here on no owner of the former shape can commit to the shard, or acquire it.
  local seq = string.match(record[2] or ':0', ':(%d+)$')
  redis.call('HSET', key, '#generation', ARGV[1], '#fence', 'local:' .. seq)
end

local version = string.match(value, '^[^ ]*')
if op == 'load' then
  return {0, value}
elseif op == 'swap' and version ~= '' and version == ARGV[5] then
  -- This very change is applied already.
  return {0, ''}
elseif version ~= ARGV[4] then
  return {1, ''}
elseif op == 'swap' and ARGV[5] == '' then
  redis.call('HDEL', key, field)
elseif op == 'swap' then
  redis.call('HSET', key, field, ARGV[6])
end
return {0, ''}
