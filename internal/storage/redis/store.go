// Package redis is the storage driver for Redis. It holds every Redis key, command and script of Shardkeel.
// docs/stored-format.md describes what it writes.
//
// A script whose reply is lost may have run, or may run later, so each one
// here is safe to run twice and at any later time.
package redis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/storage"
)

// Store is one cluster's data in one Redis.
type Store struct {
	keys keys
	// connections is read with via. No field or method of an exported type names a
	// go-redis client: the compiler would make its 3,000 method wrappers anew for
	// every package that reaches the type, users' too, which takes seconds each.
	// For the same reason the shortest methods that use it are kept from inlining.
	connections any
	// sliced says that a script may touch only one hash slot.
	sliced          atomic.Bool
	endpointChecked atomic.Bool
	closed          atomic.Bool
}

// connections are a Store's ways to Redis.
type connections struct {
	// Heartbeats, locks and stream reads never queue behind commits, because
	// they have connections of their own.
	control, data redis.UniversalClient
	// sentinels is nil unless Sentinels name the master.
	sentinels *sentinelClient
	// masters is nil except on a Redis Cluster.
	masters *masters
	// confirmer is nil unless a replica is required, or may come to be.
	confirmer *confirmer
	paces     paces
	// timedSteps has a unit for each step with a timed lock that may be under way.
	timedSteps *semaphore.Weighted
}

func newConnections(control, data redis.UniversalClient) *connections {
	return &connections{control: control, data: data, timedSteps: semaphore.NewWeighted(maxTimedSteps)}
}

func via(s *Store) *connections { return s.connections.(*connections) }

// Open is OpenWith for a URL and a cluster's name alone.
func Open(redisURL, cluster string) (*Store, error) {
	return OpenWith(config.Client{Common: config.Common{RedisURL: redisURL, ClusterName: cluster}}, slog.New(slog.DiscardHandler))
}

// OpenWith prepares a Store, and reads the files that the settings name. It does not wait for Redis.
func OpenWith(cfg config.Client, log *slog.Logger) (*Store, error) {
	t, logins, err := readSettings(cfg, log)
	if err != nil {
		return nil, err
	}
	s := &Store{keys: keys{cfg.ClusterName}, connections: connect(t, logins)}
	s.sliced.Store(t.topology == clusterTopology)
	return s, nil
}

// Close ends the connections, and with them every command that is waiting.
func (s *Store) Close() {
	s.closed.Store(true)
	if via(s).sentinels != nil {
		via(s).sentinels.close()
	}
	// Closing fails only for a connection that is dead already.
	_ = via(s).control.Close()
	_ = via(s).data.Close()
	if via(s).masters != nil {
		via(s).masters.close()
	}
	if c := via(s).confirmer; c != nil && c.lookout != nil {
		c.lookout.close()
	}
}

// Closed tells a failure that Close caused from one worth reporting.
func (s *Store) Closed() bool { return s.closed.Load() }

// run runs a script once, first loading it where Redis lacks it.
func run(ctx context.Context, c redis.UniversalClient, script *redis.Script, keys []string, args ...any) ([]any, error) {
	cmd := script.Run(ctx, c, keys, args...)
	reroute(c, cmd)
	return cmd.Slice()
}

// reroute has a Redis Cluster's client read the slots anew, in the background,
// if a command got no answer. Left alone it stays on a frozen master long after
// the failover.
func reroute(c redis.UniversalClient, cmds ...*redis.Cmd) {
	cluster, ok := c.(*redis.ClusterClient)
	if ok && slices.ContainsFunc(cmds, unanswered) {
		cluster.ReloadState(context.Background())
	}
}

func unanswered(cmd *redis.Cmd) bool {
	err := cmd.Err()
	return err != nil && !errors.Is(err, redis.ErrClosed) && !errors.As(err, new(redis.Error))
}

// runAll pipelines runs of a script that are independent of each other.
func runAll(ctx context.Context, c redis.UniversalClient, script *redis.Script, calls []scriptCall) []*redis.Cmd {
	cmds := make([]*redis.Cmd, len(calls))
	defer reroute(c, cmds...)
	if len(calls) == 1 {
		cmds[0] = script.Run(ctx, c, calls[0].keys, calls[0].args...)
		return cmds
	}
	pipe := c.Pipeline()
	for i, sc := range calls {
		cmds[i] = script.EvalSha(ctx, pipe, sc.keys, sc.args...)
	}
	_, _ = pipe.Exec(ctx) // each command keeps its own error

	// A pipeline does not recover from an empty script cache by itself.
	for i, sc := range calls {
		if err := cmds[i].Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			cmds[i] = script.Eval(ctx, pipe, sc.keys, sc.args...)
		}
	}
	_, _ = pipe.Exec(ctx)
	return cmds
}

// reply walks the values that a script returned. After the first one that is
// missing or of the wrong type it yields zeros, and err says so.
type reply struct {
	values []any
	err    error
}

func (r *reply) more() bool { return r.err == nil && len(r.values) > 0 }

func (r *reply) next() any {
	if !r.more() {
		if r.err == nil {
			r.err = errors.New("the script's reply is too short")
		}
		return nil
	}
	v := r.values[0]
	r.values = r.values[1:]
	return v
}

func take[T int64 | string | []any](r *reply) T {
	v := r.next()
	t, ok := v.(T)
	if !ok && r.err == nil {
		r.err = fmt.Errorf("the script returned a %T in place of a %T", v, t)
	}
	return t
}

var _ storage.Store = (*Store)(nil)
