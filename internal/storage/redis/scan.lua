-- Begins each script that scans a shard.

-- Returns what names this run of this server, or '' if it does not say. Each run
-- hashes in its own way, so another's cursor would skip fields.
local function server()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and string.match(info, 'run_id:(%w+)') or ''
end

-- Looks at about so many fields, and returns the next cursor and the names that match.
-- Before Redis 7.4 HSCAN cannot leave out the values, and every other client waits while
-- they are copied into Lua. So it takes a few at a time, and stops early after a MiB of them.
-- Those that do not match never reach Lua, cost far less, and are bounded only in number.
local function scan(key, cursor, pattern, fields)
  local names, bytes, few = {}, 0, 2
  for _ = 1, tonumber(fields), few do
    local page = redis.call('HSCAN', key, cursor, 'MATCH', pattern, 'COUNT', few)
    cursor = page[1]
    for i = 1, #page[2], 2 do
      names[#names + 1], bytes = page[2][i], bytes + #page[2][i + 1]
    end
    if cursor == '0' or bytes >= 1048576 then break end
  end
  return cursor, names
end

