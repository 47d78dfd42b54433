package record

import (
	"crypto/rand"
	"encoding/json"
	"strconv"
)

// ViewChange is a set of edits to the view that apply together, and only if the
// records that they were decided on are still the same. That condition is also
// what makes a second run harmless.
type ViewChange struct {
	// Expected and Edits are fields and values in turn. An empty value is an absent field.
	Expected, Edits []string
	// Joins is a member that gets a lease, and Ends one that loses it.
	Joins, Ends string
	// LastBeat, if set, is the last heartbeat that Ends must still have.
	LastBeat string

	// expectedSpace is the last space whose record Assign has expected.
	expectedSpace *Space
}

// Len is the number of edits so far.
func (c *ViewChange) Len() int { return len(c.Edits) / 2 }

// Expect makes the change hold only while a field has a value.
func (c *ViewChange) Expect(field, value string) { c.Expected = append(c.Expected, field, value) }

// Set gives a field a value.
func (c *ViewChange) Set(field, value string) { c.Edits = append(c.Edits, field, value) }

// Swap is Expect and Set.
func (c *ViewChange) Swap(field, old, value string) {
	c.Expect(field, old)
	c.Set(field, value)
}

func encode(record any) string {
	b, err := json.Marshal(record)
	if err != nil {
		panic(err) // the records are plain data
	}
	return string(b)
}

// Join adds a member, with its first heartbeat, and puts its types in the catalog. It
// returns the cluster's secret, which it makes if there is none.
//
// Whatever the member checked in v must still be true. So a join that changes the catalog holds
// only if nothing has changed since. Any other holds while the catalog stays, and
// thus conflicts neither with its like nor with shards that move.
func (c *ViewChange) Join(v *View, uid string, p Profile) (secret string) {
	secret = v.Secret
	if secret == "" {
		secret = rand.Text()
		c.Set(fieldSecret, secret)
	}
	names := make(map[string]bool, len(p.Types))
	for _, t := range p.Types {
		names[t.Name] = true
		if known, text := v.Types[t.Name], encode(t); known == nil || encode(known) != text {
			c.Set(sectionType+"/"+t.Name, text)
		}
		c.publish(v, t.API)
		if v.Deleted[t.Name] != "" {
			c.Set(sectionDeleted+"/"+t.Name, "")
		}
	}
	c.dropUnusedAPIs(v, p.Types, func(name string) bool { return names[name] })
	if c.Len() > 0 || v.Edition == "" {
		c.Expect(FieldHead, v.Head)
		c.Set(FieldFormat, strconv.Itoa(Format))
		c.Set(fieldEdition, NewID())
	} else {
		c.Expect(fieldEdition, v.Edition)
		c.Expect(FieldFormat, strconv.Itoa(Format))
		c.Expect(FieldImport, "")
	}
	c.Swap(sectionMember+"/"+uid, "", encode(p))
	c.Set(sectionStatus+"/"+uid, encode(Standing{Status: Joining}))
	c.Joins = uid
	return secret
}

// SetStanding replaces a member's standing. Down also ends its lease, and one
// ViewChange can do that for one member.
func (c *ViewChange) SetStanding(m *Member, to Standing) {
	to.Revision = m.Revision + 1
	c.Swap(sectionStatus+"/"+m.UID, m.stored, encode(to))
	if to.Status == Down {
		c.Ends = m.UID
	}
}

// DownSilent marks a member down, unless it has had a heartbeat since last.
func (c *ViewChange) DownSilent(m *Member, last int64) {
	c.SetStanding(m, Standing{Status: Down, Drained: m.Drained})
	c.LastBeat = strconv.FormatInt(last, 10)
}

// Remove deletes the records of a member that is down.
func (c *ViewChange) Remove(v *View, m *Member) {
	for _, o := range v.Offers {
		if o.Member == m.UID {
			c.Withdraw(o)
		}
	}
	c.Swap(sectionStatus+"/"+m.UID, m.stored, "")
	c.Set(sectionMember+"/"+m.UID, "")
	// A late copy of its join must not bring it back.
	c.Set(fieldEdition, NewID())
}

// AddSpace creates the shard space of a type with a new prefix.
func (c *ViewChange) AddSpace(t Type, shards int) { c.addSpace(t, shards, 0) }

func (c *ViewChange) addSpace(t Type, shards int, generation uint64) {
	c.Swap(sectionSpace+"/"+t.Prefix, "", encode(spaceRecord{shards, t.StateVersion, t.Shape, generation, t.Name}))
}

// NameSpace gives a FirstName to a space of format 1, which has none.
func (c *ViewChange) NameSpace(s *Space, name string) {
	c.Swap(sectionSpace+"/"+s.Prefix, s.stored, encode(spaceRecord{len(s.Shards), s.StateVersion, s.Shape, s.Generation, name}))
}

// RaiseStateVersion records that states of a version may be written from now on.
func (c *ViewChange) RaiseStateVersion(s *Space, version int) {
	c.Swap(sectionSpace+"/"+s.Prefix, s.stored, encode(spaceRecord{len(s.Shards), version, s.Shape, s.Generation, s.FirstName}))
}

// Assign replaces a shard's assignment.
func (c *ViewChange) Assign(s *Space, shard int, to Assignment) {
	// An absent assignment is also what a deleted space has.
	if s.Shards[shard] == (Assignment{}) && c.expectedSpace != s {
		c.Expect(sectionSpace+"/"+s.Prefix, s.stored)
		c.expectedSpace = s
	}
	c.Swap(sectionShard+"/"+s.Prefix+"/"+strconv.Itoa(shard), s.Shards[shard].encode(), to.encode())
}

// PassLock gives a lock that stands as old to a holder, or to nobody.
func (c *ViewChange) PassLock(name string, old Lock, holder string) {
	c.Swap(LockField(name), old.stored, encode(Lock{Holder: holder, Token: old.Token + 1}))
}

// UnderLock makes the change hold only while the lock stands as l.
func (c *ViewChange) UnderLock(name string, l Lock) { c.Expect(LockField(name), l.stored) }

// DeleteType takes a type out of the catalog, and retires its space unless
// another name shares it. It holds only if nothing has changed since v, so no
// host can have joined. A singleton's lock stays, so that its token only grows.
func (c *ViewChange) DeleteType(v *View, t *Type) {
	c.Expect(FieldHead, v.Head)
	c.Set(fieldEdition, NewID())
	c.Set(sectionType+"/"+t.Name, "")
	c.Set(sectionDeleted+"/"+t.Name, encode(t.Prefix))
	c.forgetStarts(v, t.Name)
	c.dropUnusedAPIs(v, nil, func(name string) bool { return name == t.Name })
	for _, other := range v.Types {
		if other.Prefix == t.Prefix && other.Name != t.Name {
			return
		}
	}
	space := v.Spaces[t.Prefix]
	for shard, assigned := range space.Shards {
		if assigned != (Assignment{}) {
			c.Set(sectionShard+"/"+t.Prefix+"/"+strconv.Itoa(shard), "")
		}
	}
	c.Set(sectionSpace+"/"+t.Prefix, "")
	c.Set(PauseField(t.Prefix), "")
	c.Set(sectionRetired+"/"+t.Prefix, encode(Retired{Generation: space.Generation + 1, Unswept: len(space.Shards)}))
}

// MarkSwept records that Sweep has succeeded.
func (c *ViewChange) MarkSwept(prefix string, r Retired) {
	c.Swap(sectionRetired+"/"+prefix, r.stored, encode(Retired{Generation: r.Generation}))
}

// ReviveSpace is AddSpace for a prefix that was retired, and has been swept.
func (c *ViewChange) ReviveSpace(t Type, r Retired, shards int) {
	c.Swap(sectionRetired+"/"+t.Prefix, r.stored, "")
	c.addSpace(t, shards, r.Generation)
}
