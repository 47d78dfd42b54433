package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// IndexEntry is an entry of an index, as it stands in its shard's order and in its entity's Meta:
//
//	i:INDEX ⇥ KEY ⇥ ID ⇥ VALUE
//
// The value is compact JSON, which has no tab. So an index is in the order
// of its keys, with ties by id, and a query reads nothing else.
type IndexEntry string

// IndexStart is how the entries of the index with an id begin. A key follows it.
func IndexStart(index string) string { return string(KindIndex) + ":" + index + "\t" }

// NewIndexEntry returns an entity's entry.
func NewIndexEntry(index, key, id string, value []byte) IndexEntry {
	return IndexEntry(IndexStart(index) + key + "\t" + id + "\t" + string(value))
}

// Group is the entry without its value: how all begin that its entity has under its key.
func (e IndexEntry) Group() string { return string(e[:strings.LastIndexByte(string(e), '\t')+1]) }

// Split takes the entry apart.
func (e IndexEntry) Split() (index, key, id, value string, err error) {
	head, rest, _ := strings.Cut(string(e), "\t")
	index, isEntry := strings.CutPrefix(head, string(KindIndex)+":")
	last := strings.LastIndexByte(rest, '\t')
	before := strings.LastIndexByte(rest[:max(last, 0)], '\t')
	if !isEntry || before < 1 || len(rest) <= last+1 {
		return "", "", "", "", fmt.Errorf("%.80q is not an index's entry", e)
	}
	return index, rest[:before], rest[before+1 : last], rest[last+1:], nil
}

// These fields of a shard's record say which of its indexes can be trusted. An acquisition
// changes them together with the fence, so no owner commits before they are true of it.
const (
	// FieldKept holds the Upkeep of the last owner.
	FieldKept = "#kept"
	// FieldWhole has the ids of the indexes in which every entity of the shard has its entries, with a space between each.
	FieldWhole = "#whole"
	// FieldBuild holds a Build, while some entity may have other entries than the owner would give it.
	FieldBuild = "#build"
)

// Upkeep is what an owner makes index entries from. It is empty for a type with no index.
// Otherwise it is the state version and the indexes' ids, with a space between each.
type Upkeep string

// NewUpkeep returns that of some indexes, by their ids.
func NewUpkeep(stateVersion int, indexes []string) Upkeep {
	if len(indexes) == 0 {
		return ""
	}
	return Upkeep(fmt.Sprint(stateVersion, " ", strings.Join(slices.Sorted(slices.Values(indexes)), " ")))
}

// Indexes returns the ids, in the form of FieldWhole.
func (u Upkeep) Indexes() string {
	_, ids, _ := strings.Cut(string(u), " ")
	return ids
}

// IsWhole reports whether a value of FieldWhole has an index's id.
func IsWhole(whole, index string) bool { return slices.Contains(strings.Fields(whole), index) }

// Build is how far a pass over a shard's entities has come. The zero value is its start.
type Build struct {
	// Cursor is that of storage.Browser.Walk.
	Cursor string `json:"cursor,omitempty"`
	// Done counts the entities that the pass has visited, and Failed those of them that have not got their entries.
	Done   int64 `json:"done,omitempty"`
	Failed int64 `json:"failed,omitempty"`
	// Lacking has the ids of the indexes that those lack.
	Lacking []string `json:"lacking,omitempty"`
	// ID is the last entity that failed, and Error is why.
	ID    string `json:"id,omitempty"`
	Error string `json:"error,omitempty"`
}

// IndexForm returns the call.Index.Form of an index with a key, and with values that some text describes.
func IndexForm(k key.Shape, value string) string { return Digest(k.String(), value)[:6] }
