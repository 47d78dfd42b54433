package history

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"
	"time"
)

// searchTimeout is for one entity. A sound history takes milliseconds.
const searchTimeout = 30 * time.Second

// Saved is the content of a saved history. Its Ops can go to Check again.
type Saved struct {
	Seed   uint64  `json:"seed"`
	Events []Event `json:"events"`
	Ops    []Op    `json:"ops"`
}

// Violations judges the history. Every call must have ended.
func (r *Recorder) Violations() []Violation { return Check(r.Ops(), searchTimeout) }

// Verify fails the test for each violation, and for a history with no
// acknowledged write, which would prove nothing. If the test has failed, for
// whatever reason, it saves seed and history in the system's temporary
// directory. Every call must have ended.
func (r *Recorder) Verify(t testing.TB) {
	t.Helper()
	if !slices.ContainsFunc(r.Ops(), func(op Op) bool { return op.IsWrite() && op.Outcome == OK }) {
		t.Errorf("the history has no acknowledged write")
	}
	for _, v := range r.Violations() {
		t.Errorf("%v", v)
	}
	if !t.Failed() {
		return
	}
	if path, err := r.save(); err != nil {
		t.Errorf("save the history of seed %d: %v", r.seed, err)
	} else {
		t.Logf("the history of seed %d is in %s", r.seed, path)
	}
}

func (r *Recorder) save() (string, error) {
	f, err := os.CreateTemp("", "shardkeel-history-*.json")
	if err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return f.Name(), errors.Join(json.NewEncoder(f).Encode(Saved{r.seed, r.events, r.ops}), f.Close())
}
