package record

import "cmp"

// Shape is how a type is hosted.
type Shape string

// The shapes. The zero one is left out of the stored records.
const (
	Sharded         Shape = ""
	Singleton       Shape = "singleton"
	Local           Shape = "local"
	LocalPersistent Shape = "local_persistent"
)

// IsLocal reports whether every host has entities of its own.
func (s Shape) IsLocal() bool { return s == Local || s == LocalPersistent }

func (s Shape) String() string {
	if s == Sharded {
		return "sharded"
	}
	return string(s)
}

// SingletonLock names the lock of the singleton that is stored under prefix.
func SingletonLock(prefix string) string { return "singleton/" + prefix }

// Assignment says who should own a shard. A singleton's one shard goes with its
// lock, whose token is the epoch.
func (v *View) Assignment(s *Space, shard int) Assignment {
	if s.Shape != Singleton {
		return s.Shards[shard]
	}
	l := v.Locks[SingletonLock(s.Prefix)]
	return Assignment{Epoch: l.Token, Owner: l.Holder}
}

// Reassign replaces what Assignment returns.
func (c *ViewChange) Reassign(v *View, s *Space, shard int, to Assignment) {
	if s.Shape != Singleton {
		c.Assign(s, shard, to)
		return
	}
	name := SingletonLock(s.Prefix)
	c.Swap(LockField(name), v.Locks[name].stored, encode(Lock{Holder: to.Owner, Token: to.Epoch}))
}

// Reshape gives a space to a type of another shape, under the next generation.
func (c *ViewChange) Reshape(s *Space, to Type, shards int) {
	c.Swap(sectionSpace+"/"+s.Prefix, s.stored, encode(spaceRecord{shards, s.StateVersion, to.Shape, s.Generation + 1, cmp.Or(s.FirstName, to.Name)}))
}
