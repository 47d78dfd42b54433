package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// These are added to the times of intents and decisions in the schedule, where a new owner finds them. No alarm looks there.
const (
	IntentBand   = 2 * DelayedBand
	DecisionBand = 3 * DelayedBand
	// LastBand is above both.
	LastBand = 4 * DelayedBand
)

// IntentField holds the Intent of an entity that is held.
func IntentField(id string) string { return "h:" + id }

// DecisionField holds the Decision on an attempt of which the entity was the last.
func DecisionField(id, attempt string) string { return field(KindDecision, id, attempt) }

// Intent is an entity's part of a transaction, from its turn until it is applied or dropped.
type Intent struct {
	// ID is never used twice, so a decision tells the intent that it counts on from a duplicate.
	ID string `json:"id"`
	// Attempt is its name in the shard of Last, which decides.
	Attempt string      `json:"attempt"`
	Last    call.Member `json:"last"`
	// Since is in Unix milliseconds.
	Since int64 `json:"since"`
	// Indexed says that it has index entries.
	Indexed bool `json:"indexed,omitempty"`

	// Change is one line of JSON with all that the entity gets beside its state, or is empty.
	Change []byte `json:"-"`
	// Entity is the new state, or zero if that stays or goes.
	Entity Entity `json:"-"`
}

// Encode returns the intent as it is stored: a line for itself, one for its change, and then the state.
func (in *Intent) Encode() []byte {
	value := append(append(append(Line(in), '\n'), in.Change...), '\n')
	if in.Entity.Version == "" {
		return value
	}
	return append(value, in.Entity.Encode()...)
}

// DecodeIntent reads what Encode wrote.
func DecodeIntent(value []byte) (*Intent, error) {
	in, lines := new(Intent), bytes.SplitN(value, []byte{'\n'}, 3)
	err := json.Unmarshal(lines[0], in)
	if err == nil && (len(lines) < 3 || in.ID == "" || in.Attempt == "" || in.Last.Prefix == "") {
		err = errors.New("it lacks a part")
	}
	if err == nil && len(lines[2]) > 0 {
		in.Entity, err = DecodeEntity(string(lines[2]))
	}
	if err != nil {
		return nil, fmt.Errorf("read a transaction's intent: %w", err)
	}
	in.Change = lines[1]
	return in, nil
}

// Place gives an entity's intent its place in the schedule, under a name that also tells what it waits for.
func (in *Intent) Place(field string) Op {
	return Schedule(field+"\t"+in.Last.Prefix+"\t"+in.Last.ID, IntentBand+in.Since)
}

// SplitIntentPlace takes that name apart.
func SplitIntentPlace(name string) (id string, last call.Member) {
	_, id, rest := SplitField(name)
	last.Prefix, last.ID, _ = strings.Cut(rest, "\t")
	return id, last
}

// Decision says that an attempt has committed. It stays until each of its holders has applied its intent.
type Decision struct {
	Holders []Holder `json:"holders"`
	// Answer is the field in which the transaction's answer is recorded, if that waits for some holder.
	Answer string `json:"answer,omitempty"`
	// Since is in Unix milliseconds.
	Since int64 `json:"since"`
}

// Holder is an entity that an attempt has taken, and the intent that holds it.
type Holder struct {
	call.Member
	Intent string `json:"intent"`
	// Indexed says that its type has indexes, which must be up to date before anyone is answered.
	Indexed bool `json:"indexed,omitempty"`
}

// DecodeDecision reads a Line of one.
func DecodeDecision(value []byte) (*Decision, error) {
	d := new(Decision)
	if err := json.Unmarshal(value, d); err != nil {
		return nil, fmt.Errorf("read a transaction's decision: %w", err)
	}
	return d, nil
}

// Place gives a decision its place in the schedule.
func (d *Decision) Place(field string) Op { return Schedule(field, DecisionBand+d.Since) }

func indexIntent(field string, value []byte) ([]Op, error) {
	in, err := DecodeIntent(value)
	if err != nil {
		return nil, err
	} else if in.Indexed {
		return []Op{in.Place(field), unkept}, nil
	}
	return []Op{in.Place(field)}, nil
}

func indexDecision(field string, value []byte) ([]Op, error) {
	d, err := DecodeDecision(value)
	if err != nil {
		return nil, err
	}
	return []Op{d.Place(field)}, nil
}

// Unfenced reports whether a prefix's type has been deleted, or is a local region.
func (v *View) Unfenced(prefix string) bool {
	if space := v.Spaces[prefix]; space != nil {
		return space.Shape.IsLocal()
	}
	_, retired := v.Retired[prefix]
	return retired
}
