package backup

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// The most keep tokens far below 2^53, where Redis's scripts lose digits.
const (
	maxAdvance = 1_000_000_000_000

	leastDefaultAdvance = 1_000_000_000
	mostDefaultAdvance  = 1_000_000_000_000_000
)

// counter is a built-in type that must never issue a number twice. Its methods
// and its state's members tell it from a user's type of the same name.
type counter struct {
	typ     string
	methods []string
	// members are all that a state may have, and the first holds the number.
	members []string
	// since is the first file format whose import advances it.
	since int
}

var counters = []counter{
	{"lock", []string{"acquire", "renew", "release"}, []string{"token", "owner", "expires_at"}, 1},
	{"sequence", []string{"next"}, []string{"value"}, 2},
}

// planAdvance decides how far numbers advance, and advances the singletons' tokens.
func (p *plan) planAdvance(v *record.View, header *row, asked *uint64) {
	if asked != nil {
		p.Advance = *asked
	} else if p.Running && p.Format >= 2 {
		p.Advance = defaultAdvance(header.Created)
	}
	for name := range p.tokens {
		p.tokens[name] += p.Advance
	}
	p.counters = map[string]counter{}
	for _, c := range counters {
		if t := v.Types[c.typ]; p.Advance > 0 && p.Format >= c.since && c.is(t) {
			p.counters[t.Prefix] = c
		}
	}
}

// defaultAdvance grows by one each microsecond, which is faster than anything
// issues numbers. So it passes the old cluster however long that ran on, and
// also a cluster that was restored from the same file before.
func defaultAdvance(created string) uint64 {
	var age time.Duration
	if at, err := time.Parse(time.RFC3339, created); err == nil {
		age = max(time.Since(at), 0)
	}
	return uint64(min(leastDefaultAdvance+age.Microseconds(), mostDefaultAdvance))
}

func (c counter) is(t *record.Type) bool {
	lacks := func(name string) bool {
		return !slices.ContainsFunc(t.Methods, func(m call.Method) bool { return m.Name == name })
	}
	return t != nil && !slices.ContainsFunc(c.methods, lacks)
}

// advance raises the number in a line's state, which so needs a new version. An intent's state would take the place of that.
func (c counter) advance(r *row, by uint64) {
	switch r.Kind {
	case kindState:
		if state := c.advanced(r.value(), by); state != nil {
			r.JSON, r.Version = state, record.NewID()+".1"
		}
	case record.KindOf(record.KindIntent).Export:
		in, err := record.DecodeIntent(r.value())
		if err != nil {
			return
		}
		if state := c.advanced(in.Entity.State, by); state != nil {
			in.Entity.State, in.Entity.Version = state, record.NewID()+".1"
			r.JSON, r.Base64, r.Text = nil, nil, string(in.Encode())
		}
	}
}

// advanced returns nil for a state that is not the counter's.
func (c counter) advanced(stored []byte, by uint64) []byte {
	var state map[string]json.RawMessage
	var number int64
	if json.Unmarshal(stored, &state) != nil || json.Unmarshal(state[c.members[0]], &number) != nil {
		return nil
	}
	for member := range state {
		if !slices.Contains(c.members, member) {
			return nil
		}
	}
	state[c.members[0]] = record.Line(min(number, math.MaxInt64-int64(by)) + int64(by))
	return record.Line(state)
}
