-- Begins each script that changes a shard's data or exports it.
--
-- While an export runs, a shard's field '#export' holds its mark:
--       STATE RUN SINCE LIFE SEQUENCE SAVED LIMIT
-- 'held' makes writes wait. Under 'copying' a write first saves what it replaces, in
-- '#old:RUN:FIELD': '=' and the value, or '' if there was none. Any other state says why
-- the mark has ended, and asks for nothing. A mark lapses LIFE milliseconds after SINCE.
-- SEQUENCE is the shard's after the last commit that obeyed, and SAVED counts bytes.
--
-- Lua makes its functions anew in each run, so these are made only where there is a mark.
local function marks()
  local function readMark(text)
    local state, run, since, life, seq, saved, limit = string.match(text or '', '^(%l+) (%w+) (%d+) (%d+) (%d+) (%d+) (%d+)$')
    return state and {state = state, run = run, since = tonumber(since), life = tonumber(life),
      seq = seq, saved = tonumber(saved), limit = tonumber(limit)}
  end

  -- Returns the error of a full Redis, if that refuses it.
  local function writeMark(key, m)
    local result = redis.pcall('HSET', key, '#export',
      string.format('%s %s %d %d %s %d %d', m.state, m.run, m.since, m.life, m.seq, m.saved, m.limit))
    if type(result) == 'table' then return result.err end
  end

  local function now()
    local time = redis.call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
  end

  local function sequence(fence)
    return string.match(fence or '', ':(%d+)$') or '0'
  end

  -- Obeys a shard's mark, before a write to some fields that takes the shard from one fence
  -- to the next. Returns true if the write must wait, or an error if it must not be made.
  -- A write that does not save ends the mark, so no clock decides whether an export is right.
  local function obey(key, text, fence, nextFence, fields)
    local m = readMark(text)
    if not m or (m.state ~= 'held' and m.state ~= 'copying') then return end
    local olds = {}
    -- A clock that was set back must not prolong a mark.
    if math.abs(now() - m.since) > m.life then
      m.state = 'lapsed'
    elseif m.state == 'held' then
      return true
    elseif m.seq ~= sequence(fence) then
      m.state = 'passed'
    else
      local saved = m.saved
      for _, field in ipairs(fields) do
        local name = '#old:' .. m.run .. ':' .. field
        -- An export reads neither the shard's record nor its change feed.
        local values = not string.find(field, '^#') and not string.find(field, '^u:') and redis.call('HMGET', key, field, name)
        if values and not values[2] then
          olds[name] = values[1] and '=' .. values[1] or ''
          -- Redis spends about 64 bytes on any field.
          saved = saved + 64 + #name + #olds[name]
        end
        if saved > m.limit then break end
      end
      if saved > m.limit then
        m.state, olds = 'overflowed', {}
      else
        m.seq, m.saved = sequence(nextFence), saved
      end
    end
    local refusal = writeMark(key, m)
    if refusal then return false, refusal end
    for name, old in pairs(olds) do
      redis.call('HSET', key, name, old)
    end
  end

  return {read = readMark, write = writeMark, now = now, sequence = sequence, obey = obey}
end

