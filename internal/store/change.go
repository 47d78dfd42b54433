package store

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed change.lua
var changeSource string

var changeScript = redis.NewScript(changeSource)

const changeTimeout = 2 * time.Second

// Change is a set of edits to the view that apply together, and only if the
// records that they were decided on are still the same. That condition is also
// what makes a second run harmless.
type Change struct {
	expected, edits []string // field, value, ...

	joins, ends, lastBeat string
}

// Len is the number of edits so far.
func (c *Change) Len() int { return len(c.edits) / 2 }

func (c *Change) expect(field, value string) { c.expected = append(c.expected, field, value) }
func (c *Change) set(field, value string)    { c.edits = append(c.edits, field, value) }

func (c *Change) swap(field, old, value string) {
	c.expect(field, old)
	c.set(field, value)
}

func encode(record any) string {
	b, err := json.Marshal(record)
	if err != nil {
		panic(err) // the records are plain data
	}
	return string(b)
}

// encodeList never gives null, on which the script would fail halfway.
func encodeList(list []string) string {
	if len(list) == 0 {
		return "[]"
	}
	return encode(list)
}

// Join adds a member, with its first heartbeat, and puts its types in the
// catalog. It holds only if nothing has changed since v, so whatever the
// member checked there is still true. It returns the cluster's secret, which it
// makes if there is none.
func (c *Change) Join(v *View, uid string, p Profile) (secret string) {
	c.expect(fieldHead, v.head)
	if secret = v.Secret; secret == "" {
		secret = rand.Text()
		c.set(fieldSecret, secret)
	}
	c.set(fieldFormat, strconv.Itoa(Format))
	c.set(sectionMember+"/"+uid, encode(p))
	c.set(sectionStatus+"/"+uid, encode(Standing{Status: Joining}))
	for _, t := range p.Types {
		c.set(sectionType+"/"+t.Name, encode(t))
		c.publish(v, t.API)
		if v.Deleted[t.Name] != "" {
			c.set(sectionDeleted+"/"+t.Name, "")
		}
	}
	c.dropUnusedAPIs(v, p.Types, func(name string) bool {
		return slices.ContainsFunc(p.Types, func(t Type) bool { return t.Name == name })
	})
	c.joins = uid
	return secret
}

// SetStanding replaces a member's standing. Down also ends its lease, and one
// Change can do that for one member.
func (c *Change) SetStanding(m *Member, to Standing) {
	to.Revision = m.Revision + 1
	c.swap(sectionStatus+"/"+m.UID, m.stored, encode(to))
	if to.Status == Down {
		c.ends = m.UID
	}
}

// DownSilent marks a member down, unless it has had a heartbeat since last.
func (c *Change) DownSilent(m *Member, last int64) {
	c.SetStanding(m, Standing{Status: Down, Drained: m.Drained})
	c.lastBeat = strconv.FormatInt(last, 10)
}

// Remove deletes the records of a member that is down.
func (c *Change) Remove(v *View, m *Member) {
	for _, o := range v.Offers {
		if o.Member == m.UID {
			c.Withdraw(o)
		}
	}
	c.swap(sectionStatus+"/"+m.UID, m.stored, "")
	c.set(sectionMember+"/"+m.UID, "")
}

// AddSpace creates the shard space of a new prefix.
func (c *Change) AddSpace(prefix string, shards, stateVersion int, shape Shape) {
	c.swap(sectionSpace+"/"+prefix, "", encode(spaceRecord{shards, stateVersion, shape, 0}))
}

// RaiseStateVersion records that states of a version may be written from now on.
func (c *Change) RaiseStateVersion(s *Space, version int) {
	c.swap(sectionSpace+"/"+s.Prefix, s.stored, encode(spaceRecord{len(s.Shards), version, s.Shape, s.Generation}))
}

// Assign replaces a shard's assignment.
func (c *Change) Assign(s *Space, shard int, to Assignment) {
	// An absent assignment is also what a deleted space has.
	if field := sectionSpace + "/" + s.Prefix; s.Shards[shard] == (Assignment{}) && !slices.Contains(c.expected, field) {
		c.expect(field, s.stored)
	}
	c.swap(sectionShard+"/"+s.Prefix+"/"+strconv.Itoa(shard), s.Shards[shard].encode(), to.encode())
}

// PassLock gives a lock that stands as old to a holder, or to nobody.
func (c *Change) PassLock(name string, old Lock, holder string) {
	c.swap(sectionLock+"/"+name, old.stored, encode(Lock{Holder: holder, Token: old.Token + 1}))
}

// UnderLock makes the change hold only while the lock stands as l.
func (c *Change) UnderLock(name string, l Lock) { c.expect(sectionLock+"/"+name, l.stored) }

// Apply tries the change. Whether it applied or not, seq is the count of the
// view that shows why.
func (s *Store) Apply(ctx context.Context, c *Change) (applied bool, seq uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	values, err := run(ctx, via(s).control, changeScript, []string{s.keys.view(), s.keys.log(), s.keys.beats()},
		NewID(), encodeList(c.expected), encodeList(c.edits), c.joins, c.ends, c.lastBeat)
	r := reply{values, err}
	applied, seq = take[int64](&r) == 1, headSeq(take[string](&r))
	if r.err != nil {
		return false, 0, fmt.Errorf("change the cluster's view: %w", r.err)
	}
	return applied, seq, nil
}
