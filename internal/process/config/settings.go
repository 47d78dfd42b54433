package config

import (
	"cmp"
	"reflect"
	"strings"
)

// meanings explain the settings to the people who choose them.
var meanings = map[string]string{
	"REDIS_URL":           "The Redis that holds the cluster's state. It is a secret, so it can also come from the file that SHARDKEEL_REDIS_URL_FILE names, whose user and password are read again for each new connection.",
	"REDIS_PASSWORD_FILE": "The password or token for Redis, in place of one in the URL; with Sentinels, the master's. It is read again for each new connection, so it may expire.",
	"CLUSTER_NAME":        "The prefix of every Redis key. Clusters with different names can share a Redis.",
	"LOG_LEVEL":           "The least severe level that is logged.",
	"PPROF":               "Serves Go's profiles under /debug/pprof/ on the admin address: a gateway to the scope admin, a worker to anyone.",
	"LOG_FORMAT":          "The format of the log, which goes to standard error.",

	"TLS_CERT_FILE":       "The certificate, followed by any intermediates, with which every HTTP address of the program serves HTTPS only. All TLS files are read again when they change.",
	"TLS_KEY_FILE":        "The private key of SHARDKEEL_TLS_CERT_FILE.",
	"LINK_TLS_CERT_FILE":  "This process's certificate for mutual TLS on the link, for both serverAuth and clientAuth. It replaces the one that is derived from the cluster's secret. Every process of a cluster has one, or none does.",
	"LINK_TLS_KEY_FILE":   "The private key of SHARDKEEL_LINK_TLS_CERT_FILE.",
	"LINK_TLS_CA_FILE":    "The CAs whose certificates are admitted at either end of a link.",
	"LINK_TLS_NAME":       "A name that every certificate on the link must have. Set it if the CA also signs for others than this cluster.",
	"REDIS_TLS_CERT_FILE": "The client certificate, for a Redis that asks for one.",
	"REDIS_TLS_KEY_FILE":  "The private key of SHARDKEEL_REDIS_TLS_CERT_FILE.",
	"REDIS_TLS_CA_FILE":   "The CAs that vouch for Redis and its Sentinels.",
	"REDIS_TLS_NAME":      "The name that the certificates of Redis and its Sentinels must have.",

	"PING_TIMEOUT":                       "How long a member has to answer the ping sent each second on a link.",
	"UNHEALTHY_REPORT_INTERVAL":          "At most one report on a member is made in this time, however many calls fail.",
	"CALL_TIMEOUT":                       "A call's whole deadline, including the time it is held while its shard moves. A method's own time-out comes on top.",
	"REFRESH_ASSIGNMENTS_RETRY_INTERVAL": "The wait after a failed read of the shard assignments.",

	"HTTP_ADDR":      "Where the public API listens.",
	"ADMIN_ADDR":     "Where health and metrics are served, and on a gateway the admin API.",
	"DRAIN_TIMEOUT":  "How long a graceful stop may take. Keep it below the time after which your supervisor kills the process.",
	"MAX_BODY_BYTES": "The largest request body. A larger one gets 413.",
	"MAX_BODY_DEPTH": "The deepest nesting of a JSON body. A deeper one is refused.",
	"MAX_STREAMS":    "How many event streams and watches on sockets may be open at once. One more gets 429, unless its caller has few of them. A stream takes a file descriptor.",
	"MAX_SOCKETS":    "How many WebSockets may be open at once. One more gets 429, unless its caller has few of them. Each takes a file descriptor.",
	"API_KEYS":       "The keys that callers must present. Beyond loopback, each secret needs 16 bytes. They are secret, so they can also come from the file that SHARDKEEL_API_KEYS_FILE names. A change to that file needs no restart.",
	"ALLOWED_HOSTS":  "Further names by which a gateway with no keys and no JWT settings may be called, such as its proxy's. It refuses a Host that a web page could have pointed at it.",
	"CORS_ORIGINS":   "The web pages that may call the public API from a browser.",
	"RATE_LIMIT":     "How many requests a second each caller may make to this gateway's public API. More get 429. With 0 there is no limit.",
	"RATE_BURST":     "How many requests a caller that has been quiet may make at once.",
	"MAX_IN_FLIGHT":  "How many calls of the public API may be with the cluster at once, event streams apart. One more gets 429 before its body is read, unless its destination or its caller has few of them. Lower keeps answers quick under overload; higher lets more calls wait for a shard that is moving.",
	"AUTH":           "With none, a gateway that has no keys and no JWT settings may listen beyond loopback, open to all who can reach it. Credentials that are set are required all the same.",

	"JWT_JWKS_URL":       "Where the issuer of JWTs publishes its keys.",
	"JWT_ISSUER":         "What a JWT's iss must be, exactly. With it and the audience, a JWT serves as a bearer token.",
	"JWT_AUDIENCE":       "What a JWT's aud must be or include. With SHARDKEEL_JWT_AUDIENCE_CLAIM it may be a list, with commas.",
	"JWT_AUDIENCE_CLAIM": "The claim that names a JWT's audience, such as Cognito's client_id. An aud beside it must name an audience too.",
	"JWT_SCOPE_CLAIM":    "The claims that hold a JWT's scopes. A dot leads into an object.",
	"JWT_SCOPE_PREFIX":   "What begins each of a JWT's scopes that is meant for this gateway. Any other scope grants nothing.",

	"LINK_ADDR":      "Where gateways and other workers connect. Loopback serves only a cluster on one machine; beyond it, the link has mutual TLS.",
	"ADVERTISE_ADDR": "What others dial to reach the link. A host alone takes the link's port. Unset with a wildcard listener, it is the address that routes to Redis.",
	"NODE_NAME":      "A label for people. A worker's identity is its UID, which is new at every start.",
	"WORKER_VERSION": "The version of the worker's code, for rolling updates.",
	"ROLES":          "The roles that the worker publishes.",
	"BUILTINS":       "The built-in types that the stock worker hosts.",
	"SHARDS":         "The shard count of a type that does not set its own; about ten times the most workers expected. It is part of the stored format, so a worker set to another count than the stored one refuses to start.",

	"DURABILITY": "Who must have a write before it is acknowledged. With auto, a replica too wherever the Redis master has had one, so a failover loses nothing; a promoted master goes on alone. With replica, always a replica. With primary, only the master, so a failover can lose writes. Only none, which is for throwaway data, writes to a Redis with neither an append-only file nor a replica. Give every worker the same.",

	"HEARTBEAT_INTERVAL": "How often a worker renews its lease. Shorter notices a crash sooner and costs Redis more calls.",
	"LEASE_TTL":          "The silence after which a worker is downed; at least 3 heartbeats. Shorter replaces a frozen worker sooner, and mistakes more pauses for death.",

	"IDEMPOTENCY_TTL":            "How long the answer to a call with an idempotency key is kept, though never for less time than the runtime may resend the call. Longer costs Redis memory.",
	"MAX_KEPT_RESULT_BYTES":      "How much Redis keeps, for one entity's idempotency keys and async commands, of results that are each over 64KiB. Until some expire, a keyed call with one more gets 429, and an async command waits.",
	"DELIVERY_ATTEMPTS":          "How often the handler of a timer or a send may fail before that becomes a dead letter, unless its method has a policy of its own.",
	"DELIVERY_RETRY_INTERVAL":    "The wait after such a failure. It doubles with each further one, up to 64 times this.",
	"MAX_BACKLOG":                "How many due sends may wait in one shard for one destination type. Beyond it a call that sends more gets 429 and a timer waits, unless its entity or its receiver has less than an even share.",
	"FEED_RETENTION":             "The most that Redis keeps of one type's changes for its consumers. A consumer that is further behind lapses, and gets a snapshot. Give every worker the same.",
	"MAILBOX_SIZE":               "How many calls may wait for one entity. Further calls get 429.",
	"ENTITY_MAX_IDLE":            "The time without a message after which an entity is passivated. Longer saves loads and costs memory.",
	"MAX_ACTIVE_ENTITIES":        "Beyond this many entities in memory, the least recently used are passivated.",
	"MAX_ACTIVE_BYTES":           "Beyond this much encoded state in memory, the least recently used entities are passivated. The process needs more memory than this.",
	"MAX_STATE_BYTES":            "The largest encoded state of one entity. A turn that would exceed it fails and changes nothing.",
	"ENTITY_TERMINATION_TIMEOUT": "How long an entity's stop hook may take.",
	"SIMULATE_REMOTE":            "Sends calls to the worker's own entities over the link too, so that one process behaves as a cluster does.",

	"DISPATCHER_BUDGET":  "The most that the concurrency of all dispatchers and the routees of all pools may add up to. Asking for more is an error.",
	"DISPATCHER_WAITERS": "How many handlers may wait for calls of their own, having given up their place on a dispatcher. Further such calls get 429.",
	"DISPATCHER_SIZES":   "The concurrency of standard dispatchers. More suits handlers that block, and delays heartbeats if they compute.",

	"POSTGRES_URL":   "The database into which the consumer postgres mirrors types. It can also come from the file that SHARDKEEL_POSTGRES_URL_FILE names.",
	"POSTGRES_TYPES": "The types and singletons that it mirrors, whichever workers host them.",

	"REMOTE_ENDPOINTS":         "The endpoints whose types and services the stock worker hosts. It is unready until it has read the manifest of each.",
	"REMOTE_SECRET":            "What signs the requests to those endpoints, and is required with them. It can also come from the file that SHARDKEEL_REMOTE_SECRET_FILE names.",
	"REMOTE_MANIFEST_INTERVAL": "The time between two reads of the manifests.",
	"REMOTE_TIMEOUT":           "How long an endpoint has to answer, unless the method has its own timeout_ms. Such a turn also waits no more than four fifths of the time left to its call.",
	"REMOTE_CONCURRENCY":       "How many turns of this worker may be waiting for one endpoint's answer at once.",

	"URL":             "The gateway's public API, for calls, reads, watches and generate.",
	"ADMIN_URL":       "The gateway's admin API, for the other commands.",
	"TOKEN":           "The secret of an API key, or a JWT. It can also come from the file that SHARDKEEL_TOKEN_FILE names.",
	"CA_FILE":         "The CAs that vouch for an https gateway.",
	"REQUEST_TIMEOUT": "How long the gateway has to answer. Keep it above the gateway's SHARDKEEL_CALL_TIMEOUT plus the method's own time-out.",

	"REBALANCE_INTERVAL":       "The time between balancing rounds.",
	"REBALANCE_RETRY_INTERVAL": "The wait before failed moves are tried again.",
	"REBALANCE_RATE":           "The share of a type's shards that one balancing round may move, at least one. Higher evens out sooner and holds more calls at once.",
	"REBALANCE_VERSION_WAIT":   "How long balancing waits while the workers' versions differ, so that a rolling update does not move shards twice.",
	"REBALANCE_BY":             "With load, a worker that has many more calls than the others gives up shards. With count, balancing only evens the numbers of shards. One worker with count turns balancing by load off for the cluster.",
	"REBALANCE_LOAD_INTERVAL":  "The period over which calls are counted. A worker gives up shards after three in which it is too busy, and at most 8 shards move in each. Give every worker the same.",
	"REBALANCE_LOAD_FLOOR":     "The calls a second below which a worker is never too busy. Lower it if calls are few and costly. Give every worker the same.",
	"PERSIST_RETRY_INTERVAL":   "The wait between retries of the shard manager's writes.",
	"PERSIST_RETRY_COUNT":      "How often the shard manager retries a write before it resigns.",
}

// Setting describes one variable.
type Setting struct {
	Name    string // with the prefix
	Default string // a value, or words where it depends on the surroundings
	Meaning string
	Allowed string
}

// field is a setting as its struct tags declare it.
type field struct {
	name   string // with the prefix
	def    string
	secret bool
	form   form
	fault  func(string) error // or nil
}

func fields(cfg any) []field {
	var out []field
	for _, f := range reflect.VisibleFields(reflect.Indirect(reflect.ValueOf(cfg)).Type()) {
		if name := f.Tag.Get("env"); name != "" {
			out = append(out, field{
				name:   Prefix + name,
				def:    cmp.Or(f.Tag.Get("envDefault"), f.Tag.Get("unset")),
				secret: f.Tag.Get("secret") != "",
				form:   formOf(f),
				fault:  faults[f.Tag.Get("form")],
			})
		}
	}
	return out
}

// Settings lists the variables of a Gateway, a Worker or a Client.
func Settings(cfg any) []Setting {
	var out []Setting
	for _, f := range fields(cfg) {
		out = append(out, Setting{
			Name:    f.name,
			Default: f.def,
			Meaning: meanings[strings.TrimPrefix(f.name, Prefix)],
			Allowed: f.form.allowed,
		})
	}
	return out
}

// Help describes the variables of a Gateway, a Worker or a Client for --help.
func Help(cfg any) string {
	return HelpFor(cfg) + "\nTraces and metrics are exported as the standard OTEL_* variables say.\n"
}

func writeWrapped(b *strings.Builder, text string) {
	const indent, width = "     ", 80
	line := indent
	for word := range strings.FieldsSeq(text) {
		if line != indent && len(line)+1+len(word) > width {
			b.WriteString(line + "\n")
			line = indent
		}
		line += " " + word
	}
	b.WriteString(line + "\n")
}
