-- Drives counters under wrk. Arguments: "write", "keyed" or "read", how many ids,
-- a text that no other run has, for the keys, and the counters' type.
-- Requests are built beforehand and there is no response(), because wrk shares
-- its cores with what it measures.

local threads = 0
local requests = {}
-- A keyed request is cut in two where its key's number goes.
local tail
local sent = 0

function setup(thread)
  threads = threads + 1
  thread:set("seed", threads)
end

function init(args)
  math.randomseed(seed)
  for i = 1, tonumber(args[2]) do
    local path = "/v1/entities/" .. args[4] .. "/" .. (i - 1)
    if args[1] == "write" then
      requests[i] = wrk.format("POST", path .. "/add", { ["Content-Type"] = "application/json" }, '{"by":1}')
    elseif args[1] == "keyed" then
      requests[i] = "POST " .. path .. "/add HTTP/1.1\r\nHost: " .. wrk.headers["Host"] ..
        "\r\nContent-Type: application/json\r\nContent-Length: 8\r\nIdempotency-Key: " .. args[3] .. "-" .. seed .. "-"
      tail = '\r\n\r\n{"by":1}'
    else
      requests[i] = wrk.format("GET", path)
    end
  end
end

function request()
  local chosen = requests[math.random(#requests)]
  if not tail then
    return chosen
  end
  sent = sent + 1
  return chosen .. sent .. tail
end
