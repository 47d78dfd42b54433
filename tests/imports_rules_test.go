package tests

// mayImport has a rule for each package of the product, by its exact path: the packages of
// this module that it may import. A path is below internal/, unless it starts with a dot.
var mayImport = map[string]string{
	".":                          "entity entity/dispatch entity/timers membership node/client node/worker process/config process/program process/telemetry router router/throttle storage/record wire/admin wire/call wire/codec wire/openapi wire/webhook",
	"./builtin":                  ". ./builtin/internal/jsondoc",
	"./builtin/internal/jsondoc": "",
	"./client":                   "./client/internal/redirect ./client/internal/request",
	"./client/admin":             "./client/internal/redirect ./client/internal/request",
	"./client/internal/redirect": "",
	"./client/internal/request":  "wire/idpath",

	"./cmd/gateway":   "node/gateway process/config process/program process/telemetry",
	"./cmd/shardkeel": "process/config process/program storage/redis tool/backup tool/cli tool/dev tool/doctor tool/scaffold",
	"./cmd/worker":    ". ./builtin node/remote process/config process/program",

	"./examples/billing":           ".",
	"./examples/downloads":         ".",
	"./examples/pipeline":          ".",
	"./examples/tickets":           ". ./examples/tickets/boxoffice",
	"./examples/tickets/boxoffice": ".",
	"./examples/wallet":            ". ./examples/wallet/bank",
	"./examples/wallet/bank":       ".",

	"./shardkeelcontainers": "wire/admin",
	"./shardkeeltest":       ". node/client node/worker process/config storage storage/memory storage/record wire/admin wire/call wire/codec wire/link/memnet wire/webhook",

	"entity":          "entity/dedupe entity/dispatch entity/eventlog entity/keep entity/outbox entity/room entity/suspect entity/timers process/guard process/memory process/pause process/telemetry storage storage/commit storage/record wire/call wire/codec",
	"entity/cron":     "",
	"entity/dedupe":   "storage/record wire/call wire/codec",
	"entity/dispatch": "wire/admin wire/call",
	"entity/eventlog": "storage/record wire/call",
	"entity/keep":     "process/pause storage/record wire/call",
	"entity/local":    "entity process/pause storage storage/commit storage/record wire/call",
	"entity/outbox":   "process/pause storage storage/record wire/call",
	"entity/room":     "",
	"entity/suspect":  "process/pause storage storage/record wire/call",
	"entity/timers":   "entity/cron storage storage/record",

	"http":            "http/auth http/budget http/console http/watch process/config process/telemetry wire/admin wire/call wire/codec wire/idpath wire/openapi wire/webhook",
	"http/auth":       "process/config wire/call",
	"http/budget":     "wire/call",
	"http/console":    "",
	"http/openapigen": "",
	"http/watch":      "http/budget process/pause wire/call",

	"membership": "process/pause process/telemetry storage storage/record wire/call wire/openapi",

	"node/client":  "entity/dispatch membership process/certs process/config process/pause process/telemetry router shard storage storage/record storage/redis wire/admin wire/call wire/link wire/openapi wire/webhook",
	"node/gateway": "http http/auth node/client process/certs process/config process/pause process/telemetry wire/call",
	"node/remote":  ". entity entity/dispatch node/worker process/config process/pause process/telemetry router router/throttle storage/record wire/call wire/webhook storage",
	"node/worker":  "entity entity/dispatch entity/local entity/suspect membership node/client process/certs process/config process/guard process/memory process/pause process/telemetry router router/throttle shard storage storage/commit storage/record storage/redis tool/doctor wire/admin wire/call wire/link wire/openapi",

	"process/certs":     "",
	"process/config":    "process/certs wire/call wire/codec",
	"process/guard":     "",
	"process/memory":    "",
	"process/pause":     "",
	"process/program":   "process/config",
	"process/telemetry": "process/pause wire/admin wire/call wire/webhook",

	"router":          "entity/dispatch entity/keep entity/suspect membership process/guard process/pause process/telemetry router/throttle storage/record wire/admin wire/call wire/link wire/webhook",
	"router/throttle": "process/pause storage storage/record",
	"shard":           "entity entity/dedupe membership process/pause process/telemetry router shard/placement singleton storage storage/commit storage/record wire/call wire/link",
	"shard/placement": "",
	"singleton":       "membership process/guard process/pause storage storage/record",

	"storage":        "storage/record wire/admin",
	"storage/commit": "process/pause process/telemetry storage storage/record",
	"storage/memory": "storage storage/record",
	"storage/record": "wire/call wire/webhook",
	"storage/redis":  "entity/cron process/certs process/config process/pause storage storage/record",

	"tool/backup":   "storage/record storage/redis tool/doctor wire/call",
	"tool/cli":      "./client ./client/admin process/certs process/config process/pause wire/codec",
	"tool/dev":      ". ./builtin node/gateway node/remote process/config process/pause process/telemetry wire/admin",
	"tool/doctor":   "process/certs process/config storage storage/record storage/redis wire/admin wire/call wire/link",
	"tool/release":  "",
	"tool/scaffold": "",

	"wire/admin":       "",
	"wire/call":        "",
	"wire/codec":       "",
	"wire/idpath":      "",
	"wire/link":        "process/certs process/pause wire/call wire/link/linkpb",
	"wire/link/linkpb": "",
	"wire/link/memnet": "wire/link wire/link/linkpb",
	"wire/webhook":     "wire/call",
	"wire/openapi":     "wire/call wire/webhook",
}
