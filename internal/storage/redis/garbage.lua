-- Begins commit.lua. The names are those of record.Rows, and the weights those of storage.Weight.
--
-- Returns the first names in a shard's order that are unreachable, until they have a weight;
-- the fields that have such a name; and how many of those are rows. A mark follows its rows.
local function unreachable(order, weight)
  local names, fields, rows = {}, {}, 0
  local function take(name, isField)
    names[#names + 1], weight = name, weight - #name - 128
    if isField then fields[#fields + 1] = name end
  end
  local function after(from, before, limit)
    return redis.call('ZRANGEBYLEX', order, '(' .. from, '(' .. before, 'LIMIT', 0, limit)
  end
  local mark = after('g', 'h', 1)[1]
  while mark and weight > 0 do
    local life = 'w' .. string.sub(mark, 2)
    local from = life .. '\t'
    repeat
      local page = after(from, life .. '\n', 64)
      for _, name in ipairs(page) do
        local isRow = string.sub(name, #life + 2, #life + 2) ~= '!'
        take(name, isRow)
        from, rows = name, isRow and rows + 1 or rows
        if weight <= 0 then return names, fields, rows end
      end
    until #page < 64
    take(mark, true)
    mark = after(mark, 'h', 1)[1]
  end
  return names, fields, rows
end

