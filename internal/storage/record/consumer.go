package record

import (
	"maps"
	"slices"
	"strconv"

	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

// Start says how a consumer begins in a shard that has no Subscription of it.
type Start string

// The starts.
const (
	FromSnapshot Start = "snapshot"
	FromNow      Start = "now"
	// Dropped is for a type that it has taken once. Should that come back, changes were missed, so it gets a snapshot.
	Dropped Start = "dropped"
)

// Consumer is a consumer of change feeds. It stays when its hosts go, and its changes are kept for it.
type Consumer struct {
	// Run is random, and new whenever it starts again.
	Run string `json:"run"`
	// Starts is by the name of a type.
	Starts map[string]Start `json:"types"`
	Paused bool             `json:"paused,omitempty"`
	// Returns counts how often a type has come back after it was dropped.
	Returns map[string]int `json:"returns,omitempty"`

	stored string
}

// Types lists those that it takes, in order.
func (c *Consumer) Types() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Starts)), func(typ string) bool { return c.Starts[typ] == Dropped })
}

// RunOf is new whenever the consumer starts again with a type, so that an owner sees that even if it has missed the drop.
func (c *Consumer) RunOf(typ string) string {
	if n := c.Returns[typ]; n > 0 {
		return c.Run + "-" + strconv.Itoa(n)
	}
	return c.Run
}

// StartsNow reports whether it needs no snapshot of a type. It does if it has taken the same entities under another name.
func (c *Consumer) StartsNow(v *View, typ string) bool {
	prefixOf := func(name string) string {
		if t := v.Types[name]; t != nil {
			return t.Prefix
		}
		return v.Deleted[name]
	}
	for other := range c.Starts {
		if other != typ && prefixOf(other) == prefixOf(typ) {
			return false
		}
	}
	return c.Starts[typ] == FromNow
}

// Restarted returns the consumer as it starts again from snapshots.
func (c Consumer) Restarted() Consumer {
	starts := map[string]Start{}
	for typ, start := range c.Starts {
		if starts[typ] = FromSnapshot; start == Dropped {
			starts[typ] = Dropped
		}
	}
	c.Run, c.Starts = NewID(), starts
	return c
}

// Consumes returns the member's declaration of a consumer, or nil.
func (m *Member) Consumes(name string) *feed.Declaration {
	if i := slices.IndexFunc(m.Consumers, func(d feed.Declaration) bool { return d.Name == name }); i >= 0 {
		return &m.Consumers[i]
	}
	return nil
}

// Takes reports whether the member hosts a consumer for a type.
func (m *Member) Takes(consumer, typ string) bool {
	d := m.Consumes(consumer)
	return d != nil && slices.Contains(d.Types, typ)
}

// Unhosted lists the types of a consumer that no live member takes.
func (v *View) Unhosted(consumer string) []string {
	return slices.DeleteFunc(v.Consumers[consumer].Types(), func(typ string) bool { return len(v.Places(consumer, typ)) > 0 })
}

// Places lists where the live members write that take a type for a consumer, each once and in order.
func (v *View) Places(consumer, typ string) (places []string) {
	for _, m := range v.Members {
		if m.Live() && m.Takes(consumer, typ) {
			places = append(places, m.Consumes(consumer).Place)
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// Without returns the consumer as it takes some types no more.
func (c Consumer) Without(types []string) Consumer {
	c.Starts = maps.Clone(c.Starts)
	for _, typ := range types {
		c.Starts[typ] = Dropped
	}
	return c
}

// Subscribe gives a consumer the types that its live hosts declare between them. It changes nothing if it has no host.
// A type that none declares stays, since its hosts may only be restarting, unless the cluster has no such type.
func (c *ViewChange) Subscribe(v *View, name string) {
	old, declared := v.Consumers[name], map[string]Start{}
	for _, uid := range slices.Sorted(maps.Keys(v.Members)) {
		if m := v.Members[uid]; m.Live() && m.Consumes(name) != nil {
			for _, typ := range m.Consumes(name).Types {
				if !m.Consumes(name).FromNow {
					declared[typ] = FromSnapshot
				} else if declared[typ] == "" {
					declared[typ] = FromNow
				}
			}
		}
	}
	if len(declared) == 0 {
		return
	} else if old == nil {
		old = &Consumer{Run: NewID()}
	}
	to := *old
	to.Starts, to.Returns = declared, map[string]int{}
	maps.Copy(to.Returns, old.Returns)
	for typ, start := range old.Starts {
		switch {
		case declared[typ] == "" && v.Types[typ] == nil:
			declared[typ] = Dropped
		case declared[typ] != "" && start == Dropped:
			declared[typ] = FromSnapshot
			to.Returns[typ]++
		default:
			declared[typ] = start
		}
	}
	if !maps.Equal(declared, old.Starts) {
		c.SetConsumer(name, to)
	}
}

// forgetStarts is for a type that is deleted. Should it come back, only a snapshot tells its consumers what has gone.
func (c *ViewChange) forgetStarts(v *View, typ string) {
	for _, name := range slices.Sorted(maps.Keys(v.Consumers)) {
		if to := *v.Consumers[name]; to.Starts[typ] == FromNow {
			to.Starts = maps.Clone(to.Starts)
			to.Starts[typ] = FromSnapshot
			c.SetConsumer(name, to)
		}
	}
}

// SetConsumer stores a changed copy of a view's consumer, unless that has been changed meanwhile.
func (c *ViewChange) SetConsumer(name string, to Consumer) {
	c.Swap(sectionConsumer+"/"+name, to.stored, encode(to))
}

// DeleteConsumer holds only if nothing has changed since v, so no host can have joined.
func (c *ViewChange) DeleteConsumer(v *View, name string) {
	c.Expect(FieldHead, v.Head)
	c.Set(sectionConsumer+"/"+name, "")
	c.Set(sectionService+"/"+feed.Service(name), "")
}
