// Package bank is the application, the recorded load and the checks with which real processes are tested for transactions.
//
// A wallet starts at zero and may be overdrawn a little, so the wallets of a set always add up to zero.
// It is also a list as package history takes them, to which each write appends its value.
package bank

import (
	"net/http"

	sk "github.com/shardkeel/shardkeel"
)

// WorkerPackage is the program that hosts the types.
const WorkerPackage = "github.com/shardkeel/shardkeel/tests/harness/bank/bankworker"

// The two types are alike, but an answer waits for a holder only if that has an index.
// Indexed sorts first, so it holds where the two meet.
const (
	Indexed = "account"
	Plain   = "wallet"
)

const overdraft = 150

// State is also what each method gives.
type State struct {
	Cents  int     `json:"cents"`
	Values []int64 `json:"values,omitempty"`

	// With hooks, Running lasts from the start hook to the stop hook. Stops counts
	// the latter, and Missed the starts that found it had not run.
	Running bool `json:"running,omitempty"`
	Stops   int  `json:"stops,omitempty"`
	Missed  int  `json:"missed,omitempty"`
}

type posting struct {
	Value int64 `json:"value"`
	Cents int   `json:"cents"`
}

type entryKey struct {
	Wallet string `json:"wallet"`
	Writes int    `json:"writes"`
}

// Host has an app host one of the types.
func Host(app *sk.App, name string, hooks bool) {
	typ := sk.Entity[string, State](name, sk.Deletable(), sk.Domain("bank"))
	sk.DefineCommand(typ, "add", add, sk.Public)
	sk.DefineQuery(typ, "read", func(_ *sk.Turn, s *State, _ sk.None) (State, error) { return *s, nil }, sk.Public)
	if name == Indexed {
		sk.Index(typ, "cents", func(id string, s *State) []sk.Entry[entryKey, int] {
			return []sk.Entry[entryKey, int]{{Key: entryKey{id, len(s.Values)}, Value: s.Cents}}
		}, sk.Public)
	}
	app.Host(typ)
	if hooks {
		typ.OnStart(app, start)
		typ.OnStop(app, stop)
	}
}

// HostLocally has an app host a local region under the name of one.
func HostLocally(app *sk.App, name string) {
	typ := sk.Entity[string, State](name, sk.Local(), sk.Persistent(), sk.Domain("bank"))
	sk.DefineCommand(typ, "add", add, sk.Public)
	app.Host(typ)
}

func add(_ *sk.Turn, s *State, in posting) (State, error) {
	s.Cents, s.Values = s.Cents+in.Cents, append(s.Values, in.Value)
	if s.Cents < -overdraft {
		return State{}, sk.Reject(http.StatusConflict, "insufficient_funds", "the wallet has too little")
	}
	return *s, nil
}

func start(_ *sk.Turn, s *State) error {
	if s.Running {
		s.Missed++
	}
	s.Running = true
	return nil
}

func stop(_ *sk.Turn, s *State) error {
	s.Running = false
	s.Stops++
	return nil
}
