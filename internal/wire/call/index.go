package call

import (
	"encoding/json"
	"net/url"
	"strconv"

	"github.com/shardkeel/shardkeel/internal/wire/key"
)

// A page of an index has DefaultIndexPage entries, or as many as are asked for up to MaxIndexPage.
const (
	DefaultIndexPage = 100
	MaxIndexPage     = 1000
)

// ErrNarrow refuses an IndexQuery that is Narrow, where the index has no way to limit what it lists.
var ErrNarrow = Errorf(CodeForbidden, "this index lists any entity of its type, so it needs a scope that reads the whole type")

// Index describes one version of an index, as the catalog stores it.
type Index struct {
	Name    string    `json:"name"`
	Version int       `json:"version"`
	Key     key.Shape `json:"key"`
	// Form is a digest of what its keys and values are made of.
	Form   string `json:"form"`
	Public bool   `json:"public,omitempty"`
	// ByCaller says that a caller from outside finds only the keys whose first part is its name.
	ByCaller bool `json:"by_caller,omitempty"`
	// Authorizes says that a worker judges each query from outside.
	Authorizes bool `json:"authorizes,omitempty"`
}

// Same reports whether two indexes have one ID.
func (x Index) Same(y Index) bool {
	return x.Name == y.Name && x.Version == y.Version && x.Form == y.Form
}

// ID names the index's entries where they are stored. An index with another is built anew.
func (x Index) ID() string { return x.Name + "." + strconv.Itoa(x.Version) + "." + x.Form }

// IndexQuery asks for a page of an index, or for a count.
type IndexQuery struct {
	// Type, Caller, Claims, External, Deadline and the trace are as in any request.
	Request
	Index string
	// A query from Go has the version that it was written for, and its Range.
	Declared Index
	Range    key.Range
	// A query from a URL has its Parameters instead, as key.Shape.FromQuery reads them.
	Parameters url.Values
	// Narrow says that a caller from outside may read only some of the type's entities.
	Narrow bool

	Count bool
	// Limit is zero for the default.
	Limit  int
	Cursor string
}

// IndexPage answers an IndexQuery.
type IndexPage struct {
	Items []IndexItem
	// Cursor is empty on the last page.
	Cursor string
	Count  int64
	// Key is that of the version which has answered.
	Key key.Shape
}

// IndexItem is one entry of an index. Its key is encoded.
type IndexItem struct {
	ID, Key string
	Value   json.RawMessage
}
