package record

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
)

// The fields of the view's hash are "section/name". Readers skip sections that
// they do not know.
const (
	sectionMember = "member"
	sectionStatus = "status"
	sectionType   = "type"
	sectionSpace  = "space"
	sectionShard  = "shard"
	sectionLock   = "lock"

	sectionService = "service"
	sectionOffer   = "offer"
	sectionAPI     = "api"

	sectionConsumer = "consumer"

	sectionPause   = "pause"
	sectionDeleted = "deleted"
	sectionRetired = "retired"

	fieldSecret  = "secret"
	fieldEdition = "edition"
)

// The fields of the view's hash that drivers, imports and upgrades write themselves.
const (
	FieldFormat = "format"
	FieldHead   = "head"
	FieldCursor = "cursor"
	// FieldImport is there while an import is unfinished.
	FieldImport = "import"
	// FieldUpgrade is there while shards are being converted, as DONE/ALL.
	FieldUpgrade = "upgrade"
)

// Status is where a member stands in its life.
type Status string

// A member passes through these in order, and may skip any but the last.
const (
	Joining Status = "joining"
	Up      Status = "up"
	Leaving Status = "leaving"
	Down    Status = "down"
)

// Member is one incarnation of a worker.
type Member struct {
	UID string
	Profile
	Standing

	// stored is the Standing as Redis has it, fields of later versions
	// included, for a compare-and-set.
	stored string
}

// Live reports whether the member exists and is not down.
func (m *Member) Live() bool { return m != nil && m.Status != Down }

// Is reports whether the member exists and has the status.
func (m *Member) Is(s Status) bool { return m != nil && m.Status == s }

// Hosted returns the type that the member hosts under a prefix, or nil.
func (m *Member) Hosted(prefix string) *Type {
	if i := slices.IndexFunc(m.Types, func(t Type) bool { return t.Prefix == prefix }); i >= 0 {
		return &m.Types[i]
	}
	return nil
}

// Profile is what a member publishes when it joins. It never changes.
type Profile struct {
	Name      string             `json:"name"`
	Address   string             `json:"address"`
	Roles     []string           `json:"roles,omitempty"`
	Version   string             `json:"version"`
	Types     []Type             `json:"types,omitempty"`
	Consumers []feed.Declaration `json:"consumers,omitempty"`
	// LinkTLS is the link.Mode in which Address is dialled.
	LinkTLS string `json:"link_tls,omitempty"`

	Heartbeat time.Duration `json:"heartbeat_ns"`
	Lease     time.Duration `json:"lease_ns"`
	// HandOff is the longest that the member takes to give up one shard.
	HandOff time.Duration `json:"hand_off_ns"`
	// ReportsLoad says that the member is idle if it has no report of load.
	ReportsLoad bool `json:"reports_load,omitempty"`
}

// Standing is the part of a member's record that changes.
type Standing struct {
	Status      Status `json:"status"`
	Unreachable bool   `json:"unreachable,omitempty"`
	Drained     bool   `json:"drained,omitempty"`
	// Revision grows with every change, so a late duplicate of one is refused.
	Revision uint64 `json:"revision"`
}

// Type is an entity type in the catalog.
type Type struct {
	Name         string        `json:"name"`
	Prefix       string        `json:"prefix"`
	Role         string        `json:"role,omitempty"`
	StateVersion int           `json:"state_version"`
	Methods      []call.Method `json:"methods,omitempty"`
	Shape        Shape         `json:"shape,omitempty"`
	API          API           `json:"api,omitzero"`
	// Tables has the names of its tables.
	Tables  []string     `json:"tables,omitempty"`
	Indexes []call.Index `json:"indexes,omitempty"`
	// Authorizes says that the type judges its callers, so that open streams must ask again.
	Authorizes bool `json:"authorizes,omitempty"`
	// Presence says that watchers may join its entities.
	Presence bool `json:"presence,omitempty"`
	// RetryInterval is the worker's first pause after a failed tick, if that is above
	// UsualRetryInterval. It tells a reader how far ahead to look for ticks that are due.
	RetryInterval time.Duration `json:"retry_ns,omitempty"`
}

// UsualRetryInterval is the longest that a Type with no RetryInterval can have.
const UsualRetryInterval = time.Second

// Space is the shards of one storage prefix.
type Space struct {
	Prefix string
	// FirstName is that of the first type to join it. Keys and ids are derived from this, so that a rename changes none.
	FirstName string
	// StateVersion is the highest that an owner has been able to write.
	StateVersion int
	// Shards are assigned only while the shape is Sharded.
	Shards []Assignment
	Shape  Shape
	// Generation counts the changes of shape. A shard refuses an earlier one than it has seen.
	Generation uint64

	stored string
}

// Names is what a type goes by, whichever name its code has today.
type Names struct {
	// Prefix and First are its Space's.
	Prefix, First string
	// All has the catalog's names for that space, if there are several.
	All []string
}

type spaceRecord struct {
	Shards       int    `json:"shards"`
	StateVersion int    `json:"state_version"`
	Shape        Shape  `json:"shape,omitempty"`
	Generation   uint64 `json:"generation,omitempty"`
	FirstName    string `json:"first_name,omitempty"`
}

// Retired is what is left of a space whose last type was deleted.
type Retired struct {
	// Generation is above all that the space has had. A new space starts with it.
	Generation uint64 `json:"generation"`
	// Unswept is the space's shard count while they may hold data, and then zero.
	Unswept int `json:"unswept,omitempty"`

	stored string
}

// Assignment says who should own a shard. The zero value is a shard that was
// never assigned.
type Assignment struct {
	// Epoch grows whenever Owner changes.
	Epoch uint64
	Owner string
	// Moving tells the owner to hand the shard to Next, which is empty for nobody.
	Moving bool
	Next   string
}

// PassedTo returns the assignment that follows a when owner takes over.
func (a Assignment) PassedTo(owner string) Assignment {
	return Assignment{Epoch: a.Epoch + 1, Owner: owner}
}

func (a Assignment) encode() string {
	if a == (Assignment{}) {
		return ""
	}
	s := strconv.FormatUint(a.Epoch, 10) + ":" + a.Owner
	if a.Moving {
		s += ">" + a.Next
	}
	return s
}

func decodeAssignment(s string) (a Assignment, err error) {
	if s == "" {
		return a, nil
	}
	epoch, owners, _ := strings.Cut(s, ":")
	a.Epoch, err = strconv.ParseUint(epoch, 10, 64)
	if err != nil {
		return a, fmt.Errorf("read the epoch: %w", err)
	}
	a.Owner, a.Next, a.Moving = strings.Cut(owners, ">")
	return a, nil
}

// Lock names the member that holds it, or nobody.
type Lock struct {
	Holder string `json:"holder"`
	// Token grows with every change of holder.
	Token uint64 `json:"token"`

	stored string
}

// Stored is the lock's record, as a compare-and-set must find it.
func (l Lock) Stored() string { return l.stored }

// LockField is the view's field for a lock.
func LockField(name string) string { return sectionLock + "/" + name }
