-- Drives counters under wrk. Arguments: "write" or "read", and how many ids.
-- Requests are built beforehand and there is no response(), because wrk shares
-- its cores with what it measures.

local threads = 0
local requests = {}

function setup(thread)
  threads = threads + 1
  thread:set("seed", threads)
end

function init(args)
  math.randomseed(seed)
  for i = 1, tonumber(args[2]) do
    local path = "/v1/entities/counter/" .. (i - 1)
    if args[1] == "write" then
      requests[i] = wrk.format("POST", path .. "/add", { ["Content-Type"] = "application/json" }, '{"by":1}')
    else
      requests[i] = wrk.format("GET", path)
    end
  end
end

function request()
  return requests[math.random(#requests)]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    'RESULT {"requests":%d,"duration_us":%d,"p50_us":%d,"p99_us":%d,"bad_statuses":%d,"socket_errors":%d}',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    e.status, e.connect + e.read + e.write + e.timeout))
end
