package shardkeel

import (
	"context"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/node/client"
	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
)

// An Option adjusts an [App] or a connection. Later options win over earlier ones.
type Option interface{ apply(*settings) }

// Config sets in code what SHARDKEEL_* variables set otherwise. A field that is
// zero leaves the setting to its variable, which the tag names, or to its default.
// [Connect] reads only the first two groups of fields.
type Config struct {
	// Logger replaces the logger on standard error, and with it LogLevel and LogFormat.
	Logger *slog.Logger
	// RedisURL has the scheme redis, rediss, redis+sentinel, rediss+sentinel,
	// redis+cluster or rediss+cluster.
	RedisURL string `env:"REDIS_URL"`
	// RedisPasswordFile holds the password or token for Redis, in place of one in
	// the URL. It is read again for each new connection.
	RedisPasswordFile string `env:"REDIS_PASSWORD_FILE"`
	// RedisTLSCAFile holds the CAs that vouch for Redis, in place of the system's.
	RedisTLSCAFile string `env:"REDIS_TLS_CA_FILE"`
	// RedisTLSCertFile holds the client certificate for Redis.
	RedisTLSCertFile string `env:"REDIS_TLS_CERT_FILE"`
	// RedisTLSKeyFile holds its private key.
	RedisTLSKeyFile string `env:"REDIS_TLS_KEY_FILE"`
	// RedisTLSName is the name that Redis's certificate must have, if not its host.
	RedisTLSName string `env:"REDIS_TLS_NAME"`
	// ClusterName begins every Redis key, so that clusters can share a Redis.
	ClusterName string `env:"CLUSTER_NAME"`
	// LogLevel is "debug", "info", "warn" or "error".
	LogLevel string `env:"LOG_LEVEL"`
	// LogFormat is "text" or "json".
	LogFormat string `env:"LOG_FORMAT"`

	// CallTimeout is the deadline of a call whose context has none.
	CallTimeout time.Duration `env:"CALL_TIMEOUT"`
	// LinkTLSCertFile holds this process's certificate for mutual TLS on the link.
	LinkTLSCertFile string `env:"LINK_TLS_CERT_FILE"`
	// LinkTLSKeyFile holds its private key.
	LinkTLSKeyFile string `env:"LINK_TLS_KEY_FILE"`
	// LinkTLSCAFile holds the CAs that are trusted on the link.
	LinkTLSCAFile string `env:"LINK_TLS_CA_FILE"`
	// LinkTLSName is a name that every certificate on the link must have.
	LinkTLSName string `env:"LINK_TLS_NAME"`
	// PingTimeout is how long a member has to answer a ping.
	PingTimeout time.Duration `env:"PING_TIMEOUT"`
	// UnhealthyReportInterval is the least time between two reports on a member.
	UnhealthyReportInterval time.Duration `env:"UNHEALTHY_REPORT_INTERVAL"`
	// RefreshAssignmentsRetryInterval is the wait after a failed read of the assignments.
	RefreshAssignmentsRetryInterval time.Duration `env:"REFRESH_ASSIGNMENTS_RETRY_INTERVAL"`

	// AdminAddr is where health and metrics are served, or "none".
	AdminAddr string `env:"ADMIN_ADDR"`
	// TLSCertFile holds the certificate with which AdminAddr serves HTTPS.
	TLSCertFile string `env:"TLS_CERT_FILE"`
	// TLSKeyFile holds its private key.
	TLSKeyFile string `env:"TLS_KEY_FILE"`
	// Pprof serves Go's profiles there too, to anyone who reaches it.
	Pprof bool `env:"PPROF"`
	// LinkAddr is where gateways and other workers connect.
	LinkAddr string `env:"LINK_ADDR"`
	// AdvertiseAddr is what they dial, if that is not the listener's address.
	AdvertiseAddr string `env:"ADVERTISE_ADDR"`
	// NodeName labels the worker for people.
	NodeName string `env:"NODE_NAME"`
	// WorkerVersion is the SemVer of the worker's code.
	WorkerVersion string `env:"WORKER_VERSION"`
	// Roles are matched against the Role of a type.
	Roles []string `env:"ROLES"`
	// Builtins names the types that builtin.Register adds, or is "all" or "none".
	Builtins []string `env:"BUILTINS"`
	// Shards is the shard count of a type that does not set its own.
	Shards int `env:"SHARDS"`

	// Durability says when an answer waits until a Redis replica has the commit too: "auto" wherever
	// the master has had a replica, "replica" always, and "primary" never. "none" is for throwaway
	// data: it never waits, and accepts a Redis with neither an append-only file nor a replica.
	Durability string `env:"DURABILITY"`

	// HeartbeatInterval is how often the worker renews its lease.
	HeartbeatInterval time.Duration `env:"HEARTBEAT_INTERVAL"`
	// LeaseTTL is the silence after which the worker is downed.
	LeaseTTL time.Duration `env:"LEASE_TTL"`

	// MailboxSize is how many calls may wait for one entity.
	MailboxSize int `env:"MAILBOX_SIZE"`
	// EntityMaxIdle is the time without a message before an entity is passivated.
	EntityMaxIdle time.Duration `env:"ENTITY_MAX_IDLE"`
	// MaxActiveEntities caps the entities in memory. Its default follows the memory limit.
	MaxActiveEntities int `env:"MAX_ACTIVE_ENTITIES"`
	// MaxActiveBytes caps the encoded state in memory. Its default follows the memory limit.
	MaxActiveBytes int64 `env:"MAX_ACTIVE_BYTES"`
	// MaxStateBytes caps the encoded state of one entity.
	MaxStateBytes int64 `env:"MAX_STATE_BYTES"`
	// EntityTerminationTimeout is how long a stop hook may take.
	EntityTerminationTimeout time.Duration `env:"ENTITY_TERMINATION_TIMEOUT"`
	// DrainTimeout is how long Run may take to stop.
	DrainTimeout time.Duration `env:"DRAIN_TIMEOUT"`
	// SimulateRemote sends calls to the worker's own entities over the link too.
	SimulateRemote bool `env:"SIMULATE_REMOTE"`

	// IdempotencyTTL is how long the answer to a call with an idempotency key is kept.
	IdempotencyTTL time.Duration `env:"IDEMPOTENCY_TTL"`
	// MaxKeptResultBytes caps the results over 64 KiB that one entity's keys and async commands keep.
	MaxKeptResultBytes int64 `env:"MAX_KEPT_RESULT_BYTES"`
	// DeliveryAttempts is how often the handler of a timer or a send may fail before that is a dead letter.
	// Where it is not set, an entity's gets 10, and a service's is tried for 25 hours. A method's own [Retry] wins.
	DeliveryAttempts int `env:"DELIVERY_ATTEMPTS"`
	// DeliveryRetryInterval is the wait after the first such failure. It doubles, up to 64 times this.
	DeliveryRetryInterval time.Duration `env:"DELIVERY_RETRY_INTERVAL"`
	// MaxBacklog is the due sends, in one shard for one destination type, beyond which new work is refused.
	MaxBacklog int `env:"MAX_BACKLOG"`
	// FeedRetention caps the bytes that Redis keeps of one type's changes for its consumers.
	FeedRetention int64 `env:"FEED_RETENTION"`

	// DispatcherBudget caps the concurrency of all dispatchers plus the routees of all pools.
	DispatcherBudget int `env:"DISPATCHER_BUDGET"`
	// DispatcherWaiters caps the handlers that wait for calls of their own.
	DispatcherWaiters int `env:"DISPATCHER_WAITERS"`
	// DispatcherSizes sets the concurrency of standard dispatchers, by names such as "storage".
	DispatcherSizes map[string]int `env:"DISPATCHER_SIZES"`

	// RebalanceInterval is the time between balancing rounds.
	RebalanceInterval time.Duration `env:"REBALANCE_INTERVAL"`
	// RebalanceRetryInterval is the wait before failed moves are tried again.
	RebalanceRetryInterval time.Duration `env:"REBALANCE_RETRY_INTERVAL"`
	// RebalanceRate is the share of a type's shards that one round may move.
	RebalanceRate float64 `env:"REBALANCE_RATE"`
	// RebalanceVersionWait is how long balancing waits while versions differ.
	RebalanceVersionWait time.Duration `env:"REBALANCE_VERSION_WAIT"`
	// RebalanceBy is "load", with which a worker that has many more calls than the others
	// gives up shards, or "count", which turns that off.
	RebalanceBy string `env:"REBALANCE_BY"`
	// RebalanceLoadInterval is the period over which calls are counted for that.
	RebalanceLoadInterval time.Duration `env:"REBALANCE_LOAD_INTERVAL"`
	// RebalanceLoadFloor is the calls a second below which a worker is never too busy.
	RebalanceLoadFloor int `env:"REBALANCE_LOAD_FLOOR"`
	// PersistRetryInterval is the wait between retries of the shard manager's writes.
	PersistRetryInterval time.Duration `env:"PERSIST_RETRY_INTERVAL"`
	// PersistRetryCount is how often the shard manager retries a write before it resigns.
	PersistRetryCount int `env:"PERSIST_RETRY_COUNT"`
}

func (c Config) apply(s *settings) {
	s.env = s.env.Override(c)
	if c.Logger != nil {
		s.logger = c.Logger
	}
}

// settings are the environment with the options laid over it.
type settings struct {
	env    config.Env
	logger *slog.Logger

	openWorker func(context.Context, worker.Spec) (*worker.Worker, error)
	openClient func(context.Context, client.Spec) (*client.Client, error)
}

func gather(options []Option) settings {
	s := settings{env: config.Environ(), openWorker: worker.Open, openClient: client.Open}
	for _, option := range options {
		if own, is := option.(interface{ Assemble() worker.Assembly }); is {
			s.follow(own.Assemble())
		}
		option.apply(&s)
	}
	return s
}

// follow takes on an assembly, which only this module's packages can make.
func (s *settings) follow(a worker.Assembly) {
	if a.Env != nil {
		s.env = a.Env
	}
	if a.Worker != nil {
		s.openWorker = a.Worker
	}
	if a.Client != nil {
		s.openClient = a.Client
	}
}

func (s settings) log(cfg config.Common) *slog.Logger {
	if s.logger != nil {
		return telemetry.WithTraceIDs(s.logger)
	}
	return telemetry.NewLogger(os.Stderr, cfg.LogLevel, cfg.LogFormat)
}

// publicConfig copies loaded settings into the fields of the same names.
func publicConfig(cfg config.Worker) Config {
	c := Config{LogLevel: strings.ToLower(cfg.LogLevel.String())}
	from := reflect.ValueOf(cfg)
	for f, to := range reflect.ValueOf(&c).Elem().Fields() {
		if f.Tag.Get("env") != "" && to.IsZero() {
			to.Set(from.FieldByName(f.Name).Convert(f.Type))
		}
	}
	return c
}
