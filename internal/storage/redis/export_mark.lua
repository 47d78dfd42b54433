-- Takes one step with an export's marks on some shards. It follows export_shared.lua and scan.lua.
--
-- KEYS: the shards
-- ARGV: the step; the export's run; then for
--       'hold':  the mark's life, and the most bytes that one shard may save
--       'copy':  the mark's life
--       'renew': the same
--       'end':   'any' to end the marks of other runs too, else ''
--       'scan':  the cursor, the pattern, and how many fields to look at
--       'read':  the bytes after which to stop, then the fields
--       'purge': the cursor, and how many fields to look at
--       The last three take one shard.
-- Returns: what names this run of this server, or '' if it does not say; then for each shard
--       '' or why the mark no longer holds, and the bytes saved; then, if it holds, for
--       'scan':  the next cursor, and the fields
--       'read':  for some of the fields, from the first, '=' and the value at the moment, or ''
--       'purge': the next cursor
local step, run, shared = ARGV[1], ARGV[2], marks()
local readMark, writeMark, sequence = shared.read, shared.write, shared.sequence
local out = {step ~= 'read' and server() or ''}

local function add(value) out[#out + 1] = value end

local function write(key, m)
  -- Removing first lets the write through on a full Redis.
  redis.call('HDEL', key, '#none')
  local refusal = writeMark(key, m)
  if refusal then error(refusal) end
end

-- Returns why a mark is not this run's, in the state wanted, with every commit accounted for.
local function fault(m, fence, state)
  if not m or m.run ~= run then return 'missing' end
  if m.state ~= state then return m.state end
  if m.seq ~= sequence(fence) then return 'passed' end
end

local function mark(key, m, fence, time)
  if step == 'hold' and not m then
    m = {state = 'held', run = run, seq = sequence(fence), saved = 0, limit = tonumber(ARGV[4])}
  elseif step == 'copy' and m and m.state == 'held' then
    m.state = 'copying'
  end
  local why = fault(m, fence, step == 'hold' and 'held' or 'copying')
  if why then return why, 0 end
  if m.since and math.abs(time - m.since) > m.life then return 'lapsed', 0 end
  m.since, m.life = time, tonumber(ARGV[3])
  write(key, m)
  return '', m.saved
end

-- A mark outlives its saved values, so that whoever comes next knows of them.
local function finish(key, m)
  if m and m.run ~= run and ARGV[3] ~= 'any' then return 0 end
  if not m or m.saved == 0 then
    redis.call('HDEL', key, '#export')
    return 0
  end
  m.state = 'ended'
  write(key, m)
  return m.saved
end

local function list(key)
  local cursor, names = scan(key, ARGV[3], ARGV[4], ARGV[5])
  add(cursor)
  for _, name in ipairs(names) do add(name) end
end

local function read(key)
  local budget = tonumber(ARGV[3])
  for i = 4, #ARGV do
    local values = redis.call('HMGET', key, '#old:' .. run .. ':' .. ARGV[i], ARGV[i])
    local value = values[1] or values[2] and '=' .. values[2] or ''
    add(value)
    budget = budget - #value
    if budget <= 0 then break end
  end
end

local function purge(key, m)
  if not m or m.state ~= 'ended' then return '0' end
  local cursor, names = scan(key, ARGV[3], '#old:*', ARGV[4])
  for _, name in ipairs(names) do redis.call('HDEL', key, name) end
  if cursor == '0' then redis.call('HDEL', key, '#export') end
  return cursor
end

local time = shared.now()
for _, key in ipairs(KEYS) do
  local record = redis.call('HMGET', key, '#fence', '#export')
  local fence, m = record[1], readMark(record[2])
  if step == 'end' then
    add('')
    add(record[2] and finish(key, m) or 0)
  elseif step == 'purge' then
    add('')
    add(0)
    add(purge(key, m))
  elseif step == 'scan' or step == 'read' then
    local why = fault(m, fence, 'copying')
    add(why or '')
    add(why and 0 or m.saved)
    if why then break elseif step == 'scan' then list(key) else read(key) end
  else
    local why, saved = mark(key, m, fence, time)
    add(why)
    add(saved)
  end
end
return out
