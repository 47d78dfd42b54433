package redis

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"
)

//go:embed mark.lua
var markSource string

var (
	markScript = redis.NewScript(markSource)
	// probeScript changes nothing, and gives WAIT a write to wait for.
	probeScript = withConfirmation("return 1")
)

// The states of a mark.
const (
	markReplicated = "replicated"
	markPromoted   = "promoted"
	markForgotten  = "forgotten"
)

const (
	slotCount = 16384
	// markSpacing is the distance between the slots that hold a copy of their master's mark.
	markSpacing = 1024
)

// mark is what a master stores about its own replicas.
type mark struct {
	// Serial orders the marks of one master, so a late write or an old copy never wins.
	Serial uint64 `json:"serial"`
	State  string `json:"state"`
	// Run, Stream and Epoch are the run id, the replication id and the Sentinels'
	// epoch under which it was written, as far as they were known.
	Run    string  `json:"run,omitempty"`
	Stream string  `json:"stream,omitempty"`
	Epoch  *uint64 `json:"epoch,omitempty"`
}

// marks are the copies of a master's mark.
type marks struct {
	field  string
	newest mark
	// keys are those that the master served, and behind those of them that lack newest.
	keys, behind []string
}

// markPlaces returns the field and the keys of a master's mark.
//
// On a Redis Cluster every key can migrate. So there are copies in several of the
// master's slots, and the field is its node id, which outlives a restart and means
// nothing to the master that a copy moves to.
func (s *Store) markPlaces(addr string) (field string, keys []string) {
	if via(s).masters == nil {
		return "master", []string{s.keys.marks("master")}
	}
	var slots []int
	last := 0
	for _, r := range via(s).masters.slots.Load().ranges {
		if r.Nodes[0].Addr != addr {
			continue
		}
		field, last = r.Nodes[0].ID, r.End
		if slots == nil {
			slots = append(slots, r.Start)
		}
		for slot := (r.Start + markSpacing - 1) / markSpacing * markSpacing; slot <= r.End; slot += markSpacing {
			slots = append(slots, slot)
		}
	}
	if slots == nil {
		return "", nil
	}
	for _, slot := range slices.Compact(append(slots, last)) {
		keys = append(keys, s.keys.marks(slotTag(slot)))
	}
	return field, keys
}

// slotTag returns a hash tag of a slot: the lowest number that lies in it.
func slotTag(slot int) string { return strconv.Itoa(int(slotTags()[slot])) }

var slotTags = sync.OnceValue(func() []int32 {
	// Every program needs these as it starts, so a number's checksum goes on from that of all its digits but the last.
	tags, crcs := make([]int32, slotCount), []uint16{0}
	for n, found := 1, 0; found < slotCount; n++ {
		crcs = append(crcs, addToCRC(crcs[n/10], '0'+byte(n%10)))
		if slot := crcs[n] % slotCount; tags[slot] == 0 {
			tags[slot] = int32(n)
			found++
		}
	}
	return tags
})

// readMarks completes a Master whose facts are known.
func readMarks(ctx context.Context, s *Store, server *redis.Client, m *Master) error {
	field, keys := s.markPlaces(server.Options().Addr)
	pipe, cmds := server.Pipeline(), make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		cmds[i] = pipe.HGet(ctx, key, field)
	}
	_, _ = pipe.Exec(ctx) // each command keeps its own error

	m.marks = marks{field: field}
	serials := map[string]uint64{}
	for i, cmd := range cmds {
		text, err := cmd.Bytes()
		if elsewhere(err) {
			continue
		}
		if err != nil && !errors.Is(err, redis.Nil) {
			return fmt.Errorf("read whether the master has had a replica: %w", err)
		}
		var found mark
		if err == nil && json.Unmarshal(text, &found) != nil {
			found = mark{State: markReplicated} // a damaged mark must not lift itself
		}
		if found.Serial > m.marks.newest.Serial || m.marks.newest.State == "" {
			m.marks.newest = found
		}
		m.marks.keys, serials[keys[i]] = append(m.marks.keys, keys[i]), found.Serial
	}
	m.marks.behind = slices.DeleteFunc(slices.Clone(m.marks.keys), func(key string) bool { return serials[key] == m.marks.newest.Serial })
	m.Protection = m.protection()
	return nil
}

// elsewhere reports whether a key's slot has left the master, or is leaving.
func elsewhere(err error) bool {
	return err != nil && (redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "ASK"))
}

// setMark replaces the mark that was read into m.
func setMark(ctx context.Context, server *redis.Client, m *Master, state string) error {
	next := mark{Serial: m.marks.newest.Serial + 1, State: state, Run: m.Facts["run_id"], Stream: m.Facts["master_replid"], Epoch: m.epoch}
	if state == markReplicated {
		next.Serial++ // of two that replace the same mark, the one that waits wins
	}
	m.marks.newest, m.marks.behind = next, m.marks.keys
	m.Protection = m.protection()
	return spread(ctx, server, &m.marks)
}

// spread writes the newest mark wherever it is missing.
func spread(ctx context.Context, server *redis.Client, ms *marks) error {
	if len(ms.behind) == 0 {
		return nil
	}
	text, _ := json.Marshal(ms.newest) // plain fields never fail
	pipe := server.Pipeline()
	for _, key := range ms.behind {
		markScript.Eval(ctx, pipe, []string{key}, ms.field, ms.newest.Serial, text)
	}
	cmds, _ := pipe.Exec(ctx) // each command keeps its own error
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !elsewhere(err) {
			return fmt.Errorf("store whether the master has had a replica: %w", err)
		}
	}
	return nil
}

// probe reports whether a replica confirms a write. What only copies the data,
// as redis-cli --rdb does, never confirms one.
func probe(ctx context.Context, server *redis.Client, m *Master) (confirmed bool, err error) {
	if !m.mayConfirm() || len(m.marks.keys) == 0 {
		return false, nil
	}
	pipe := server.Pipeline().(*redis.Pipeline)
	write := probeScript.Eval(ctx, pipe, m.marks.keys[:1])
	wait := pipe.Wait(ctx, 1, replicaTimeout)
	_, _ = pipe.Exec(ctx) // each command keeps its own error
	// Without the write, WAIT would count any replica that is connected.
	return write.Err() == nil && wait.Val() > 0, wait.Err()
}

// Forgetting is what ForgetReplicas did about one master.
type Forgetting struct {
	Address string
	// Forgotten says that workers waited for a replica there, and no longer do.
	Forgotten bool
	// Confirms says that it was left as it is, because a replica still confirms its writes.
	Confirms bool
	Err      error
}

var errWouldBeUnprotected = errors.New("it would have neither an append-only file nor a replica; " +
	"first turn appendonly on, or give the workers SHARDKEEL_DURABILITY=none if the data is throwaway")

// ForgetReplicas lifts the mark of each master whose replicas confirm nothing.
func (s *Store) ForgetReplicas(ctx context.Context) ([]Forgetting, error) {
	masters, err := s.Health(ctx, false)
	results := make([]Forgetting, len(masters))
	var all sync.WaitGroup
	for i, m := range masters {
		r := &results[i]
		r.Address, r.Err = m.Address, m.Err
		if m.Facts["role"] == "slave" {
			r.Err = errors.New("it is a replica; point SHARDKEEL_REDIS_URL at the master")
		}
		if r.Err != nil || m.Protection != Replicated {
			continue
		}
		all.Go(func() {
			server := m.server.(*redis.Client)
			// A WAIT that fails confirms nothing, and the write below reports a master that is away.
			r.Confirms, _ = probe(ctx, server, &m)
			switch {
			case r.Confirms:
			case m.Facts["aof_enabled"] == "0":
				r.Err = errWouldBeUnprotected
			default:
				r.Err = setMark(ctx, server, &m, markForgotten)
				r.Forgotten = r.Err == nil
			}
		})
	}
	all.Wait()
	return results, err
}
