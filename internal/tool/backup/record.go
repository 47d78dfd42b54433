// Package backup moves a cluster's data to and from a JSON Lines file, which
// docs/backups.md describes.
package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/store"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// The kinds of line.
const (
	kindHeader  = "shardkeel-export"
	kindCatalog = "catalog"
	kindLock    = "lock"
	kindTrailer = "end"

	kindState   = "state"
	kindTimers  = "timers"
	kindEvent   = "event"
	kindSend    = "send"
	kindDead    = "dead_letter"
	kindKey     = "key"
	kindReceipt = "receipt"
)

// fieldKinds names the kinds of field in a shard that are exported.
var fieldKinds = map[byte]string{
	store.KindEntity: kindState, store.KindExtra: kindTimers, store.KindEvent: kindEvent, store.KindMessage: kindSend,
	store.KindDead: kindDead, store.KindKey: kindKey, store.KindReceipt: kindReceipt,
}

// orderDigits is the length of each half of a message's order.
const orderDigits = 9

// record is any line of the file.
type record struct {
	Kind string `json:"kind"`

	// The header has these.
	Format  int    `json:"format,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Created string `json:"created,omitempty"`

	Prefix string `json:"prefix,omitempty"`
	ID     string `json:"id,omitempty"`
	// Name is a catalog's field, a lock, or what tells an entity's records of one kind apart.
	Name         string `json:"name,omitempty"`
	Version      string `json:"version,omitempty"`
	StateVersion int    `json:"state_version,omitempty"`
	Token        uint64 `json:"token,omitempty"`
	// Damaged says that the stored value could not be read, and is carried as it was.
	Damaged bool `json:"damaged,omitempty"`
	// The value is in the first of these that keeps every byte.
	JSON   json.RawMessage `json:"json,omitempty"`
	Text   string          `json:"text,omitempty"`
	Base64 []byte          `json:"base64,omitempty"`

	// The trailer has these.
	Counts   Counts `json:"counts,omitempty"`
	Sequence uint64 `json:"sequence,omitempty"`
	Running  bool   `json:"running,omitempty"`
	SHA256   string `json:"sha256,omitempty"`
}

func (r *record) setValue(value []byte) {
	// encoding/json gives up at 10,000 levels, and the line adds one.
	const mostBrackets = 9000
	var compact bytes.Buffer
	switch {
	case !utf8.Valid(value):
		r.Base64 = value
	case json.Compact(&compact, value) == nil && compact.Len() == len(value) &&
		bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) < mostBrackets:
		r.JSON = value
	default:
		r.Text = string(value)
	}
}

func (r *record) value() []byte {
	if r.JSON != nil {
		return r.JSON
	} else if r.Base64 != nil {
		return r.Base64
	}
	return []byte(r.Text)
}

// fieldRecord is the line for a shard's field. One damaged value must not
// stand in the way of a backup, so it is only marked.
func fieldRecord(prefix, field, value string) (*record, error) {
	kind, id, name := store.SplitField(field)
	r, content := &record{Kind: fieldKinds[kind], Prefix: prefix, ID: id, Name: name}, []byte(value)
	if kind == store.KindEntity {
		e, err := store.DecodeEntity(value)
		if r.Damaged = err != nil; !r.Damaged {
			r.Version, r.StateVersion, content = e.Version, e.StateVersion, e.State
		}
	}
	r.setValue(content)
	if _, _, err := r.edit(); err != nil {
		r.Damaged = true
		if _, _, err := r.edit(); err != nil {
			return nil, fmt.Errorf("this version cannot export the field %q of %s: %w", field, prefix, err)
		}
	}
	return r, nil
}

// edit returns the field that a line stands for, with its score in the schedule,
// and for a send the sequence that its order begins with.
func (r *record) edit() (e store.Edit, seq uint64, err error) {
	if e.Field, err = r.field(); err != nil {
		return e, 0, err
	}
	if e.Value = r.value(); r.Damaged {
		return e, 0, nil
	} else if len(e.Value) == 0 {
		return e, 0, errors.New("it has no value")
	}
	switch r.Kind {
	case kindState:
		if r.Version == "" || strings.Contains(r.Version, " ") {
			return e, 0, errors.New("it has no valid version")
		}
		e = store.EntityEdit(r.ID, store.Entity{Version: r.Version, StateVersion: r.StateVersion, State: e.Value})
	case kindTimers:
		var x store.Extra
		x, err = store.DecodeExtra(e.Value)
		e.Score = x.Wake()
	case kindEvent:
		err = json.Unmarshal(e.Value, new(store.Event))
	case kindSend, kindDead:
		e.Score, seq, err = readMessage(e)
	case kindKey, kindReceipt:
		var a *store.Answer
		if a, err = store.DecodeAnswer(e.Value); err == nil && r.Kind == kindKey {
			e.Score = max(a.Expires, store.Admitted) + 1
		}
	}
	return e, seq, err
}

func readMessage(e store.Edit) (score int64, seq uint64, err error) {
	m, err := store.DecodeMessage(e.Value)
	if err != nil {
		return 0, 0, err
	} else if m.Field() != e.Field {
		return 0, 0, errors.New("its message has another sender, id or kind")
	}
	if len(m.Order) > orderDigits {
		seq, err = strconv.ParseUint(m.Order[:len(m.Order)-orderDigits], 36, 63)
	}
	return m.Edit().Score, seq, err
}

func (r *record) field() (string, error) {
	// A singleton's id is empty.
	if r.ID != "" && call.CheckID(r.ID) != nil {
		return "", fmt.Errorf("%.80q is not an entity's id", r.ID)
	}
	for letter, kind := range fieldKinds {
		if kind != r.Kind {
			continue
		}
		field := string(letter) + ":" + r.ID
		if named := kind != kindState && kind != kindTimers; named != (r.Name != "") {
			return "", errors.New(`its "name" is missing or out of place`)
		} else if named {
			field += "\t" + r.Name
		}
		return field, nil
	}
	return "", errors.New("its kind is unknown")
}

// Counts has the number of lines of each kind.
type Counts map[string]int64

func (c Counts) String() string {
	return fmt.Sprintf("entities %d, timer records %d, events %d, pending sends %d, dead letters %d, keys %d, receipts %d",
		c[kindState], c[kindTimers], c[kindEvent], c[kindSend], c[kindDead], c[kindKey], c[kindReceipt])
}

// Summary describes a file that was written or read.
type Summary struct {
	// Format is the file's. From format 2 on, a file is of one moment.
	Format int
	Counts Counts
	// Running says that workers were members at some time during the export.
	Running bool
	// Damaged counts the values that could not be read, and were carried as they were.
	Damaged int64
	// Advance is what an import adds to tokens.
	Advance uint64
}

// Progress is told how far a phase has come.
type Progress func(phase string, done, total int64)

func (p Progress) tell(phase string, done, total int64) {
	if p != nil {
		p(phase, done, total)
	}
}
