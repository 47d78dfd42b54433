package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// View is the cluster's members, catalog, assignments, locks and routees at one moment.
// It is never changed; a later view shares the parts that are the same.
type View struct {
	Members map[string]*Member // by UID
	Types   map[string]*Type   // by name; a type stays when its hosts go
	Spaces  map[string]*Space  // by prefix
	Locks   map[string]Lock    // by name

	Services map[string]*Service // by name; a service stays when its routees go
	Offers   map[string]*Offer   // by OfferKey
	APIs     map[string]string   // descriptions, by API.Digest

	Consumers map[string]*Consumer // by name
	Pauses    map[string]Pause     // by prefix

	// Deleted has the prefix of each type that an operator deleted, by name,
	// until a worker publishes the name again.
	Deleted map[string]string
	Retired map[string]Retired // by prefix

	// Secret admits its holders to the links. The first member makes it.
	Secret string
	// Edition is random, and new whenever a join or a deletion changes the catalog, or a member's record is removed.
	Edition string
	// Import is set while an import is unfinished, and no worker may join.
	Import string
	// Seq counts the changes so far. It falls when Redis goes back in time.
	Seq uint64

	// Head is the last change's Seq and random id, and Cursor its place in the stream.
	Head, Cursor string
}

// maxShards bounds what a damaged record can make a reader allocate.
const maxShards = 1 << 20

// viewBuilder makes a view from an earlier one, copying only what changes.
type viewBuilder struct {
	View
	// The maps of ownSections, and the spaces of ownSpaces, have been copied.
	ownSections, ownSpaces map[string]bool
}

func (v *View) edit() *viewBuilder {
	return &viewBuilder{View: *v, ownSections: map[string]bool{}, ownSpaces: map[string]bool{}}
}

// own copies the map that has a section's records, before its first edit.
func (b *viewBuilder) own(section string) {
	if b.ownSections[section] {
		return
	}
	b.ownSections[section] = true
	switch section {
	case sectionMember, sectionStatus:
		b.Members = cloned(b.Members)
	case sectionType:
		b.Types = cloned(b.Types)
	case sectionSpace, sectionShard:
		b.Spaces = cloned(b.Spaces)
	case sectionLock:
		b.Locks = cloned(b.Locks)
	case sectionService:
		b.Services = cloned(b.Services)
	case sectionOffer:
		b.Offers = cloned(b.Offers)
	case sectionAPI:
		b.APIs = cloned(b.APIs)
	case sectionConsumer:
		b.Consumers = cloned(b.Consumers)
	case sectionPause:
		b.Pauses = cloned(b.Pauses)
	case sectionDeleted:
		b.Deleted = cloned(b.Deleted)
	case sectionRetired:
		b.Retired = cloned(b.Retired)
	}
}

func cloned[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return maps.Clone(m)
}

// DecodeView reads the whole hash.
func DecodeView(fields map[string]string) (*View, error) {
	b := new(View).edit()
	for _, section := range []string{sectionMember, sectionType, sectionSpace, sectionLock, sectionService, sectionOffer, sectionAPI, sectionConsumer, sectionPause, sectionDeleted, sectionRetired} {
		b.own(section) // so that no map is nil
	}
	if err := b.set(FieldFormat, fields[FieldFormat]); err != nil {
		return nil, err
	}
	// A status and an assignment need the member and the space that they belong to.
	dependent := func(field string) bool {
		return strings.HasPrefix(field, sectionStatus+"/") || strings.HasPrefix(field, sectionShard+"/")
	}
	for _, pass := range []bool{false, true} {
		for field, value := range fields {
			if dependent(field) != pass {
				continue
			}
			if err := b.set(field, value); err != nil {
				return nil, err
			}
		}
	}
	b.advance(fields[FieldHead], fields[FieldCursor])
	return &b.View, nil
}

func (b *viewBuilder) advance(head, cursor string) {
	b.Head, b.Cursor, b.Seq = head, cursor, HeadSeq(head)
}

// HeadSeq reads the count from a head. An empty cluster has no head, and 0.
func HeadSeq(head string) uint64 {
	count, _, _ := strings.Cut(head, ":")
	seq, _ := strconv.ParseUint(count, 10, 64)
	return seq
}

// set applies one field; an empty value removes it.
func (b *viewBuilder) set(field, value string) error {
	var err error
	section, name, _ := strings.Cut(field, "/")
	b.own(section)
	switch section {
	case FieldFormat:
		return checkFormat(value)
	case FieldUpgrade:
		if value != "" {
			return &UpgradeError{Progress: value}
		}
	case fieldSecret:
		b.Secret = value
	case fieldEdition:
		b.Edition = value
	case FieldImport:
		b.Import = value
	case sectionMember:
		m := &Member{UID: name}
		err = setRecord(b.Members, name, value, &m.Profile, &m)
	case sectionStatus:
		if old := b.Members[name]; old != nil && value != "" {
			m := &Member{UID: name, Profile: old.Profile, stored: value}
			err = setRecord(b.Members, name, value, &m.Standing, &m)
		}
	case sectionType:
		t := new(Type)
		err = setRecord(b.Types, name, value, t, &t)
	case sectionLock:
		l := Lock{stored: value}
		err = setRecord(b.Locks, name, value, &l, &l)
	case sectionService:
		s := new(Service)
		err = setRecord(b.Services, name, value, s, &s)
	case sectionOffer:
		o := &Offer{stored: value}
		o.Member, _, _ = strings.Cut(name, "/")
		err = setRecord(b.Offers, name, value, o, &o)
	case sectionAPI:
		b.APIs[name] = value
		if value == "" {
			delete(b.APIs, name)
		}
	case sectionConsumer:
		c := &Consumer{stored: value}
		err = setRecord(b.Consumers, name, value, c, &c)
	case sectionPause:
		var p Pause
		err = setRecord(b.Pauses, name, value, &p, &p)
	case sectionDeleted:
		var prefix string
		err = setRecord(b.Deleted, name, value, &prefix, &prefix)
	case sectionRetired:
		r := Retired{stored: value}
		err = setRecord(b.Retired, name, value, &r, &r)
	case sectionSpace:
		err = b.setSpace(name, value)
	case sectionShard:
		err = b.setShard(name, value)
	}
	if err != nil {
		return fmt.Errorf("read the record %q: %w", field, err)
	}
	return nil
}

// setRecord decodes value into part, a part of *record, and puts that in m.
func setRecord[V any](m map[string]V, name, value string, part any, record *V) error {
	if value == "" {
		delete(m, name)
		return nil
	}
	if err := json.Unmarshal([]byte(value), part); err != nil {
		return err
	}
	m[name] = *record
	return nil
}

func (b *viewBuilder) setSpace(prefix, value string) error {
	if value == "" {
		delete(b.Spaces, prefix)
		return nil
	}
	var r spaceRecord
	if err := json.Unmarshal([]byte(value), &r); err != nil {
		return err
	}
	if r.Shards < 1 || r.Shards > maxShards {
		return fmt.Errorf("%d is not a shard count", r.Shards)
	}
	space := &Space{
		Prefix: prefix, FirstName: r.FirstName, StateVersion: r.StateVersion, Shards: make([]Assignment, r.Shards),
		Shape: r.Shape, Generation: r.Generation, stored: value,
	}
	if old := b.Spaces[prefix]; old != nil {
		copy(space.Shards, old.Shards)
	}
	b.Spaces[prefix], b.ownSpaces[prefix] = space, true
	return nil
}

func (b *viewBuilder) setShard(name, value string) error {
	prefix, number, _ := strings.Cut(name, "/")
	space := b.Spaces[prefix]
	if space == nil {
		return nil
	}
	shard, err := strconv.Atoi(number)
	if err != nil || shard < 0 || shard >= len(space.Shards) {
		return errors.New("the space has no such shard")
	}
	if !b.ownSpaces[prefix] {
		own := *space
		own.Shards = slices.Clone(space.Shards)
		space = &own
		b.Spaces[prefix], b.ownSpaces[prefix] = space, true
	}
	space.Shards[shard], err = decodeAssignment(value)
	return err
}

// Logged is one change as the view's stream has it.
type Logged struct {
	// Prev and Head are the view's heads before and after it.
	Prev, Head, Cursor string
	Edits              []string
}

// After returns the view that some changes make of v. It returns nil if they do not
// continue v or cannot be read, and the whole view must then be read again.
func (v *View) After(changes []Logged) *View {
	b := v.edit()
	for _, c := range changes {
		if c.Prev != b.Head {
			return nil
		}
		for i := 0; i+1 < len(c.Edits); i += 2 {
			if b.set(c.Edits[i], c.Edits[i+1]) != nil {
				return nil
			}
		}
		b.advance(c.Head, c.Cursor)
	}
	return &b.View
}
