package tests

// mayImport has a rule for each package of the product, by its exact path: the packages of
// this module that it may import. A path is below internal/, unless it starts with a dot.
var mayImport = map[string]string{
	".":                          "entity entity/dispatch entity/index entity/table entity/timers membership node/client node/worker process/config process/guard process/pause process/program process/telemetry router router/throttle storage/record wire/admin wire/call wire/codec wire/feed wire/flow wire/key wire/openapi wire/webhook workflow workflow/run",
	"./builtin":                  ". ./builtin/internal/jsondoc",
	"./builtin/internal/jsondoc": "",
	"./client":                   "./client/internal/request ./client/internal/retry",
	"./client/admin":             "./client/internal/redirect ./client/internal/request",
	"./client/internal/redirect": "",
	"./client/internal/request":  "wire/idpath",
	"./client/internal/retry":    "./client/internal/redirect",

	"./cmd/gateway":   "node/gateway process/config process/program process/telemetry storage/redis",
	"./cmd/shardkeel": "process/config process/program storage/redis tool/backup tool/cli tool/dev tool/doctor tool/scaffold",
	"./cmd/worker":    ". ./builtin ./postgres node/remote process/config process/program",

	"./examples/billing":           ".",
	"./examples/downloads":         ".",
	"./examples/market":            ". ./postgres",
	"./examples/pipeline":          ".",
	"./examples/tickets":           ". ./examples/tickets/boxoffice",
	"./examples/tickets/boxoffice": ".",
	"./examples/wallet":            ". ./examples/wallet/bank",
	"./examples/wallet/bank":       ".",

	"./postgres": ". process/config",

	"./shardkeelcontainers": "wire/admin",
	"./shardkeeltest":       ". node/client node/worker process/config storage storage/memory storage/record wire/admin wire/call wire/codec wire/flow wire/key wire/link/memnet wire/webhook",

	"changefeed":          "changefeed/progress entity/table process/pause process/telemetry storage storage/commit storage/record wire/call wire/feed wire/key",
	"changefeed/progress": "storage/record",

	"entity":          "changefeed entity/dedupe entity/dispatch entity/eventlog entity/index entity/keep entity/outbox entity/room entity/suspect entity/table entity/timers entity/txn process/guard process/memory process/pause process/telemetry storage storage/commit storage/record wire/admin wire/call wire/codec wire/key",
	"entity/cron":     "",
	"entity/dedupe":   "storage/record wire/call wire/codec",
	"entity/dispatch": "wire/admin wire/call",
	"entity/eventlog": "storage/record wire/call",
	"entity/index":    "storage/record wire/call wire/key",
	"entity/keep":     "process/pause storage/record wire/call",
	"entity/local":    "entity process/pause storage storage/commit storage/record wire/call",
	"entity/outbox":   "process/pause storage storage/record wire/call wire/flow",
	"entity/room":     "",
	"entity/suspect":  "process/pause storage storage/record wire/call",
	"entity/table":    "storage storage/record wire/call wire/key",
	"entity/txn":      "storage/record wire/call",
	"entity/timers":   "entity/cron storage storage/record wire/call",

	"http":            "http/auth http/budget http/console http/watch process/config process/telemetry wire/admin wire/call wire/codec wire/flow wire/idpath wire/openapi wire/webhook",
	"http/auth":       "process/config wire/call wire/flow",
	"http/budget":     "wire/call",
	"http/console":    "",
	"http/openapigen": "",
	"http/watch":      "http/budget process/pause wire/call wire/flow",

	"membership": "process/pause process/telemetry storage storage/record wire/call wire/openapi",

	"node/client":  "entity/dispatch membership process/certs process/config process/pause process/telemetry router shard storage storage/record storage/redis wire/admin wire/call wire/feed wire/flow wire/key wire/link wire/openapi wire/webhook",
	"node/gateway": "http http/auth node/client process/certs process/config process/pause process/telemetry wire/call",
	"node/remote":  ". entity entity/dispatch entity/index entity/table node/worker process/config process/pause process/telemetry router router/throttle storage storage/record storage/redis wire/call wire/feed wire/flow wire/key wire/webhook workflow workflow/run",
	"node/worker":  "changefeed entity entity/dispatch entity/local entity/suspect membership node/client process/certs process/config process/guard process/memory process/pause process/telemetry router router/throttle shard storage storage/commit storage/record storage/redis tool/doctor wire/admin wire/call wire/feed wire/flow wire/link wire/openapi workflow",

	"process/certs":     "",
	"process/config":    "process/certs wire/call wire/codec",
	"process/guard":     "",
	"process/memory":    "",
	"process/pause":     "",
	"process/program":   "process/config",
	"process/telemetry": "process/pause wire/admin wire/call wire/feed wire/flow wire/webhook",

	"router":          "entity/dispatch entity/keep entity/suspect membership process/guard process/pause process/telemetry router/throttle storage/record wire/admin wire/call wire/feed wire/link wire/webhook",
	"router/throttle": "process/pause storage storage/record",
	"shard":           "entity entity/dedupe membership process/pause process/telemetry router shard/placement singleton storage storage/commit storage/record wire/call wire/flow wire/link",
	"shard/placement": "",
	"singleton":       "membership process/guard process/pause storage storage/record",

	"storage":        "storage/record wire/admin wire/call wire/key",
	"storage/commit": "process/pause process/telemetry storage storage/record wire/key",
	"storage/memory": "storage storage/record",
	"storage/record": "wire/call wire/feed wire/key wire/webhook",
	"storage/redis":  "entity/cron process/certs process/config process/pause storage storage/record",

	"tool/backup":   "storage/record storage/redis tool/doctor wire/call wire/flow",
	"tool/cli":      "./client ./client/admin process/certs process/config process/pause wire/call wire/codec wire/flow",
	"tool/dev":      ". ./builtin ./postgres node/gateway node/remote process/config process/pause process/telemetry storage/redis wire/admin",
	"tool/doctor":   "process/certs process/config storage storage/record storage/redis wire/admin wire/call wire/link",
	"tool/release":  "",
	"tool/scaffold": "",

	"wire/admin":       "",
	"wire/call":        "wire/key",
	"wire/codec":       "",
	"wire/feed":        "wire/call wire/key",
	"wire/flow":        "wire/call wire/key",
	"wire/idpath":      "",
	"wire/key":         "",
	"wire/link":        "process/certs process/pause wire/call wire/link/linkpb",
	"wire/link/linkpb": "",
	"wire/link/memnet": "wire/link wire/link/linkpb",
	"wire/webhook":     "wire/call",
	"wire/openapi":     "wire/call wire/flow wire/key wire/webhook",

	"workflow":     "entity entity/dedupe entity/index entity/suspect entity/table entity/timers process/guard process/pause process/telemetry router/throttle storage/record wire/call wire/codec wire/flow wire/key workflow/run",
	"workflow/run": "storage/record wire/call wire/flow",
}
