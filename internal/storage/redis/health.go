package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
)

// latencySamples is how many round trips a thorough Health times.
const latencySamples = 11

// Master is what one Redis master says about itself.
type Master struct {
	// Address is empty if no Sentinel has named the master.
	Address string
	// Err is set if it did not answer. A command that it denies is no error.
	Err error
	// Facts are the fields of INFO, and settings under INFO's names: those that
	// it lacks are "save" and "appendfsync". What the server hides is absent.
	Facts map[string]string
	// Embedded says that this is the store inside "shardkeel dev".
	Embedded bool
	// RoundTrips are sorted, and taken only by a thorough Health.
	RoundTrips []time.Duration
	// Protection is set unless Err is.
	Protection Protection

	marks marks
	// epoch is the Sentinels', from before the master was asked. It is nil without them.
	epoch *uint64
	// listed is how many of its replicas the Sentinels or the Redis Cluster know.
	listed int
	// server is the client that asked; see Store.connections for why its type is not named.
	server any
}

// Health asks every master at once, until ctx ends. Unless it is thorough it
// sends CONFIG only where INFO is not enough: an ACL user is best denied CONFIG,
// which shows passwords, and each denial is logged by Redis.
func (s *Store) Health(ctx context.Context, thorough bool) ([]Master, error) {
	switch c := via(s).data.(type) {
	case *redis.Client:
		m := inspect(ctx, s, c, thorough)
		if m.Err != nil {
			return []Master{m}, nil
		}
		if err := s.checkEndpoint(ctx); errors.Is(err, storage.ErrWrongAddress) {
			return nil, err
		}
		return []Master{m}, nil
	default:
		var mu sync.Mutex
		var masters []Master
		err := c.(*redis.ClusterClient).ForEachMaster(ctx, func(ctx context.Context, server *redis.Client) error {
			m := inspect(ctx, s, server, thorough)
			mu.Lock()
			defer mu.Unlock()
			masters = append(masters, m)
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("list the masters: %w", err)
		}
		if len(masters) == 0 {
			return nil, errors.New("list the masters: no node has slots")
		}
		slices.SortFunc(masters, func(a, b Master) int { return cmp.Compare(a.Address, b.Address) })
		return masters, nil
	}
}

func inspect(ctx context.Context, s *Store, server *redis.Client, thorough bool) Master {
	m := Master{Address: server.Options().Addr, Facts: map[string]string{}, server: server}
	if sentinels := via(s).sentinels; sentinels != nil {
		addr, epoch, replicas := sentinels.named(ctx)
		m.Address = addr
		if addr != "" {
			m.epoch, m.listed = &epoch, replicas
		}
	} else if masters := via(s).masters; masters != nil {
		for _, r := range masters.slots.Load().ranges {
			if r.Nodes[0].Addr == m.Address {
				m.listed = len(r.Nodes) - 1
			}
		}
	}
	m.Err = readInfo(ctx, server, &m)
	if m.Err == nil && !m.Embedded {
		m.Err = readConfig(ctx, server, &m, thorough)
	}
	if m.Err == nil {
		m.Err = readMarks(ctx, s, server, &m)
	}
	for i := 0; thorough && m.Err == nil && i < latencySamples; i++ {
		start := time.Now()
		m.Err = server.Time(ctx).Err() // The scripts need TIME, so it is allowed where PING may not be.
		m.RoundTrips = append(m.RoundTrips, time.Since(start))
	}
	slices.Sort(m.RoundTrips)
	return m
}

func readInfo(ctx context.Context, server *redis.Client, m *Master) error {
	text, err := server.Info(ctx).Result()
	if err != nil && !hidden(err) {
		return err
	}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			m.Facts[name] = value
		}
	}
	if mode := m.Facts["server_mode"]; mode != "" {
		m.Facts["redis_mode"] = mode // Valkey's name for it
	}
	// A user's own worker joins the embedded store knowing only its URL, so it is
	// known by its INFO, which has these three fields and no others.
	m.Embedded = len(m.Facts) == 3 && m.Facts["connected_clients"] != "" &&
		m.Facts["total_connections_received"] != "" && m.Facts["total_commands_processed"] != ""
	return nil
}

func readConfig(ctx context.Context, server *redis.Client, m *Master, thorough bool) error {
	settings := [][2]string{{"maxmemory-policy", "maxmemory_policy"}, {"maxmemory", "maxmemory"}, {"appendonly", "aof_enabled"}}
	if thorough {
		settings = append(settings, [2]string{"appendfsync", "appendfsync"}, [2]string{"save", "save"})
	}
	for _, names := range settings {
		setting, fact := names[0], names[1]
		if _, known := m.Facts[fact]; known {
			continue
		}
		values, err := server.ConfigGet(ctx, setting).Result()
		if hidden(err) {
			return nil
		}
		if err != nil {
			return err
		}
		if value, ok := values[setting]; ok {
			if setting == "appendonly" {
				value = map[string]string{"yes": "1", "no": "0"}[value]
			}
			m.Facts[fact] = value
		}
	}
	return nil
}

// hidden tells a command that is denied, renamed or unsupported from a server
// that is busy, loading, out of connections or refusing the login.
func hidden(err error) bool {
	if !errors.As(err, new(redis.Error)) {
		return false
	}
	text := err.Error()
	return strings.HasPrefix(text, "NOPERM") || strings.HasPrefix(text, "ERR") && !strings.Contains(text, "max number of clients")
}
