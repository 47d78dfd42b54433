-- Drives transfers under wrk. Arguments: how many wallets, and "evenly" or "zipf".
-- By Zipf's law the nth busiest wallet has 1/n of the first's share. The ranks are spread
-- over the ids by a fixed rule, so that the busiest do not sort first or last.

local threads = 0
local requests = {}

function setup(thread)
  threads = threads + 1
  thread:set("seed", threads)
end

local function picker(wallets, spread)
  if spread == "evenly" then
    return function() return math.random(wallets) - 1 end
  end
  local upTo = { [0] = 0 }
  for rank = 1, wallets do upTo[rank] = upTo[rank - 1] + 1 / rank end
  return function()
    local point, low, high = math.random() * upTo[wallets], 1, wallets
    while low < high do
      local middle = math.floor((low + high) / 2)
      if upTo[middle] < point then low = middle + 1 else high = middle end
    end
    return (low * 6181 + 9000) % wallets
  end
end

function init(args)
  math.randomseed(seed)
  local pick = picker(tonumber(args[1]), args[2])
  local step = '{"type":"wallet","id":"%d","method":"%s","input":{"cents":1}}'
  for i = 1, 50000 do
    local from, to = pick(), pick()
    while to == from do to = pick() end
    requests[i] = wrk.format("POST", "/v1/transactions", { ["Content-Type"] = "application/json" },
      '{"steps":[' .. step:format(from, "debit") .. "," .. step:format(to, "credit") .. "]}")
  end
end

function request()
  return requests[math.random(#requests)]
end
