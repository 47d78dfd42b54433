// Package config reads and checks the SHARDKEEL_* settings.
//
// A setting is a struct field here, which gives its name, default and range,
// and an entry in meanings, which explains it. Loading, --help, the warning
// about unknown variables and docs/configuration.md all derive from those two.
package config

import (
	"log/slog"
	"time"
)

// Prefix begins the name of every variable.
const Prefix = "SHARDKEEL_"

// Common holds the settings of every program.
type Common struct {
	RedisURL          string     `env:"REDIS_URL" envDefault:"redis://127.0.0.1:6379" form:"redis" secret:"true"`
	RedisPasswordFile string     `env:"REDIS_PASSWORD_FILE" form:"password-file" unset:"none"`
	ClusterName       string     `env:"CLUSTER_NAME" envDefault:"shardkeel" form:"cluster"`
	LogLevel          slog.Level `env:"LOG_LEVEL" envDefault:"info" form:"level"`
	LogFormat         string     `env:"LOG_FORMAT" form:"format" unset:"text on a terminal, else json"`
	// RedisURLFile is where RedisURL came from, or empty.
	RedisURLFile string
}

// Client holds the settings of everything that calls entities.
type Client struct {
	Common
	RedisTLS
	LinkTLS
	PingTimeout                     time.Duration `env:"PING_TIMEOUT" envDefault:"1s" min:"1ms" max:"1h"`
	UnhealthyReportInterval         time.Duration `env:"UNHEALTHY_REPORT_INTERVAL" envDefault:"1s" min:"1ms" max:"1h"`
	CallTimeout                     time.Duration `env:"CALL_TIMEOUT" envDefault:"10s" min:"1ms" max:"1h"`
	RefreshAssignmentsRetryInterval time.Duration `env:"REFRESH_ASSIGNMENTS_RETRY_INTERVAL" envDefault:"200ms" min:"1ms" max:"1h"`
}

// Gateway holds a gateway's settings.
type Gateway struct {
	Client
	HTTPS
	HTTPAddr     string        `env:"HTTP_ADDR" envDefault:"127.0.0.1:8080" form:"listen"`
	AdminAddr    string        `env:"ADMIN_ADDR" envDefault:"127.0.0.1:8081" form:"listen"`
	Pprof        bool          `env:"PPROF" envDefault:"false"`
	DrainTimeout time.Duration `env:"DRAIN_TIMEOUT" envDefault:"8s" min:"1ms" max:"1h"`
	MaxBodyBytes Bytes         `env:"MAX_BODY_BYTES" envDefault:"1MiB" min:"1" max:"32MiB"`
	// encoding/json gives up at 10,000 levels, so more could not be honoured.
	MaxBodyDepth int `env:"MAX_BODY_DEPTH" envDefault:"64" min:"1" max:"10000"`
	MaxStreams   int `env:"MAX_STREAMS" envDefault:"20000" min:"1" max:"1000000"`
	MaxSockets   int `env:"MAX_SOCKETS" envDefault:"20000" min:"1" max:"1000000"`

	APIKeys Keys `env:"API_KEYS" form:"keys" secret:"true" unset:"none"`
	// APIKeysFile is where APIKeys came from, or empty.
	APIKeysFile string
	JWT

	CORSOrigins []string `env:"CORS_ORIGINS" form:"origins" unset:"none"`
	RateLimit   int      `env:"RATE_LIMIT" envDefault:"0" min:"0" max:"1000000"`
	RateBurst   int      `env:"RATE_BURST" min:"1" max:"1000000" unset:"the rate limit"`
	MaxInFlight int      `env:"MAX_IN_FLIGHT" envDefault:"2048" min:"1" max:"32768"`

	// Auth is AuthNone or empty.
	Auth string `env:"AUTH" form:"auth" unset:"not set"`
	// AllowedHosts are in lower case, with no port and no final dot.
	AllowedHosts []string `env:"ALLOWED_HOSTS" form:"hosts" unset:"none"`
}

// AuthNone lets a gateway without keys or JWTs listen beyond loopback.
const AuthNone = "none"

// The values of Durability.
const (
	// DurabilityAuto waits for a replica of each Redis master that has had one.
	DurabilityAuto = "auto"
	// DurabilityPrimary never waits for a replica.
	DurabilityPrimary = "primary"
	// DurabilityReplica always does.
	DurabilityReplica = "replica"
	// DurabilityNone never does, and accepts a Redis with neither an append-only file nor a replica.
	DurabilityNone = "none"
)

// The values of RebalanceBy.
const (
	RebalanceByLoad  = "load"
	RebalanceByCount = "count"
)

// Worker holds a worker's settings.
type Worker struct {
	Client
	HTTPS
	// AdminAddr is empty where the worker serves no health and metrics.
	AdminAddr string `env:"ADMIN_ADDR" form:"listen-or-none" unset:"none"`
	Pprof     bool   `env:"PPROF" envDefault:"false"`
	LinkAddr  string `env:"LINK_ADDR" envDefault:"127.0.0.1:0" form:"listen"`
	// AdvertiseAddr is host:port, or empty where it follows from the listener.
	AdvertiseAddr string `env:"ADVERTISE_ADDR" form:"advertise" unset:"the listener's"`
	NodeName      string `env:"NODE_NAME" form:"label" unset:"the host name"`
	// WorkerVersion is SemVer with no leading v.
	WorkerVersion string   `env:"WORKER_VERSION" form:"semver" unset:"the build's, else 0.0.0"`
	Roles         []string `env:"ROLES" form:"names" unset:"none"`
	// Builtins is ["all"], ["none"] or names.
	Builtins []string `env:"BUILTINS" envDefault:"all" form:"builtins"`
	// Shards is 0 where the variable is not set.
	Shards int `env:"SHARDS" min:"1" max:"16384" unset:"the stored count, else 256"`

	// Durability is one of the Durability constants.
	Durability string `env:"DURABILITY" envDefault:"auto" form:"durability"`

	HeartbeatInterval time.Duration `env:"HEARTBEAT_INTERVAL" envDefault:"100ms" min:"1ms" max:"1m"`
	LeaseTTL          time.Duration `env:"LEASE_TTL" envDefault:"5s" min:"3ms" max:"1h"`

	MailboxSize              int           `env:"MAILBOX_SIZE" envDefault:"1024" min:"1" max:"1000000"`
	EntityMaxIdle            time.Duration `env:"ENTITY_MAX_IDLE" envDefault:"2m" min:"1ms" max:"8760h"`
	MaxActiveEntities        int           `env:"MAX_ACTIVE_ENTITIES" min:"1" max:"1000000000" unset:"one for each 2KiB of the memory limit, else 1000000"`
	MaxActiveBytes           Bytes         `env:"MAX_ACTIVE_BYTES" min:"1" max:"16TiB" unset:"a quarter of the memory limit, else 256MiB"`
	MaxStateBytes            Bytes         `env:"MAX_STATE_BYTES" envDefault:"4MiB" min:"1" max:"32MiB"`
	EntityTerminationTimeout time.Duration `env:"ENTITY_TERMINATION_TIMEOUT" envDefault:"3s" min:"1ms" max:"1h"`
	DrainTimeout             time.Duration `env:"DRAIN_TIMEOUT" envDefault:"8s" min:"1ms" max:"1h"`
	SimulateRemote           bool          `env:"SIMULATE_REMOTE" envDefault:"false"`

	IdempotencyTTL        time.Duration `env:"IDEMPOTENCY_TTL" envDefault:"24h" min:"1s" max:"8760h"`
	MaxKeptResultBytes    Bytes         `env:"MAX_KEPT_RESULT_BYTES" envDefault:"32MiB" min:"1" max:"16TiB"`
	DeliveryAttempts      int           `env:"DELIVERY_ATTEMPTS" min:"1" max:"1000000" unset:"10; for a send to a service, as many as fit in 25h"`
	DeliveryRetryInterval time.Duration `env:"DELIVERY_RETRY_INTERVAL" envDefault:"1s" min:"1ms" max:"1h"`
	MaxBacklog            int           `env:"MAX_BACKLOG" envDefault:"10000" min:"1" max:"1000000"`
	FeedRetention         Bytes         `env:"FEED_RETENTION" envDefault:"256MiB" min:"1KiB" max:"16TiB"`

	// These three are the Budget, Waiters and Sizes of dispatch.Options.
	DispatcherBudget  int            `env:"DISPATCHER_BUDGET" envDefault:"8192" min:"1" max:"1000000"`
	DispatcherWaiters int            `env:"DISPATCHER_WAITERS" envDefault:"4096" min:"1" max:"1000000"`
	DispatcherSizes   map[string]int `env:"DISPATCHER_SIZES" form:"sizes" unset:"the standard sizes"`

	RebalanceInterval      time.Duration `env:"REBALANCE_INTERVAL" envDefault:"1s" min:"1ms" max:"24h"`
	RebalanceRetryInterval time.Duration `env:"REBALANCE_RETRY_INTERVAL" envDefault:"500ms" min:"1ms" max:"1h"`
	RebalanceRate          float64       `env:"REBALANCE_RATE" envDefault:"0.1" form:"share"`
	RebalanceVersionWait   time.Duration `env:"REBALANCE_VERSION_WAIT" envDefault:"5m" min:"0s" max:"24h"`
	RebalanceBy            string        `env:"REBALANCE_BY" envDefault:"load" form:"rebalance"`
	RebalanceLoadInterval  time.Duration `env:"REBALANCE_LOAD_INTERVAL" envDefault:"5s" min:"250ms" max:"1h"`
	RebalanceLoadFloor     int           `env:"REBALANCE_LOAD_FLOOR" envDefault:"50" min:"1" max:"1000000000"`
	PersistRetryInterval   time.Duration `env:"PERSIST_RETRY_INTERVAL" envDefault:"200ms" min:"1ms" max:"1h"`
	PersistRetryCount      int           `env:"PERSIST_RETRY_COUNT" envDefault:"25" min:"0" max:"1000000"`
}
