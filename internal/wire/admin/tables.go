package admin

import (
	"encoding/json"
	"time"
)

// Table is one table of an Entity.
type Table struct {
	Name string `json:"name"`
	// Key is as "integer", or "customer:string placed:time".
	Key string `json:"key"`
	// Rows includes those that have expired in the last moments, and are about to be removed.
	Rows int64 `json:"rows"`
}

// IndexEntry is one that an Entity has in an index.
type IndexEntry struct {
	Index   string `json:"index"`
	Version int    `json:"version"`
	// Key is a list of its parts if no worker declares the index any more.
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
}

// RowQuery asks for a page of one table of an entity.
type RowQuery struct {
	Target
	Table   string
	Reverse bool
	Page
}

// RowList is a page of a table's rows, in the order of their keys.
type RowList struct {
	Rows []Row `json:"rows"`
	// Cursor is empty on the last page. A page that has one may be short, or empty.
	Cursor string `json:"cursor,omitempty"`
}

// Row is one row as Redis holds it.
type Row struct {
	Key        json.RawMessage `json:"key"`
	Value      json.RawMessage `json:"value"`
	RowVersion int             `json:"row_version"`
	ExpiresAt  time.Time       `json:"expires_at,omitzero"`
}

// The statuses of an Index.
const (
	IndexReady    = "ready"
	IndexBuilding = "building"
	// IndexWaiting is one that some shard's last owner lacks, so that it is not being built there.
	IndexWaiting = "waiting"
	// IndexFailing is one that cannot become whole until an entity, or the code, is mended.
	IndexFailing = "failing"
)

// Index is one version of an index, and how far its build has come.
type Index struct {
	Type    string `json:"type"`
	Name    string `json:"name"`
	Version int    `json:"version"`
	Key     string `json:"key"`
	Public  bool   `json:"public"`
	Status  string `json:"status"`
	// Shards counts the type's, and WholeShards those in which every entity has its entries.
	Shards      int   `json:"shards"`
	WholeShards int   `json:"whole_shards"`
	Entries     int64 `json:"entries"`
	// Visited counts the entities that the builds under way have passed.
	Visited int64 `json:"visited"`
	// FailedID is an entity that could not be given its entries, and Error says why.
	FailedID string `json:"failed_id,omitempty"`
	Error    string `json:"error,omitempty"`
}
