package tables

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestEachLimitHasAClearErrorAndChangesNothing(t *testing.T) {
	l := newLab()
	texts, log := sk.Table[string, string](l.Type, "texts"), sk.Table[int, string](l.Type, "log")
	appendMany := func(n, bytes int) func(*sk.Turn) {
		return func(turn *sk.Turn) {
			for range n {
				log.Append(turn, strings.Repeat("x", bytes))
			}
		}
	}
	l.run(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		for says, script := range map[string]func(*sk.Turn){
			"the key has 1025 bytes":                   func(turn *sk.Turn) { texts.Put(turn, strings.Repeat("k", 1023), "") },
			"262145 bytes, and the limit is 262144":    appendMany(1, 256<<10-1),
			"may write 4096 rows":                      appendMany(4096, 1),
			"may write rows of 8388608 bytes together": appendMany(42, 200<<10),
		} {
			refused(t, l.fail(func(turn *sk.Turn) {
				texts.Put(turn, "first", "x")
				script(turn)
				t.Errorf("the handler went on past the limit: %s", says)
			}), 413, says)
		}
		l.read(func(turn *sk.Turn) { equal(t, "rows", texts.Len(turn)+log.Len(turn), 0) })

		l.write(func(turn *sk.Turn) { texts.Put(turn, strings.Repeat("k", 1022), strings.Repeat("x", 256<<10-2)) })
		l.write(appendMany(4096, 1))
		l.write(appendMany(4096, 1))
		l.write(appendMany(10_000-2*4096, 1))
		l.read(func(turn *sk.Turn) { equal(t, "rows at the limit", len(keysOf(turn, log, sk.Range[int]{})), 10_000) })
		l.write(appendMany(1, 1))
		refused(t, l.ask(func(turn *sk.Turn) { keysOf(turn, log, sk.Range[int]{}) }), 413, "may read 10000 rows")
		l.write(appendMany(30, 200<<10))
		l.write(appendMany(30, 200<<10))
		refused(t, l.ask(func(turn *sk.Turn) { keysOf(turn, log, sk.Range[int]{Reverse: true, Limit: 60}) }), 413, "of 8388608 bytes together")
	})
}

func TestAMisuseFailsTheTurnAndCannotBeCaught(t *testing.T) {
	l, other := newLab(), sk.Entity[string, state]("other")
	texts, small, foreign := sk.Table[string, int](l.Type, "texts"), sk.Table[int8, int](l.Type, "small"), sk.Table[int, int](other, "texts")
	l.run(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		refused(t, l.ask(func(turn *sk.Turn) { texts.Put(turn, "k", 1) }), 500, "changed nothing")
		for _, misuse := range []func(*sk.Turn){
			func(turn *sk.Turn) { texts.Append(turn, 1) },
			func(turn *sk.Turn) { texts.Get(turn, "\xff") },
			func(turn *sk.Turn) { foreign.Get(turn, 1) },
			func(turn *sk.Turn) { small.Put(turn, 127, 1); small.Append(turn, 1) },
			func(turn *sk.Turn) { keysOf(turn, texts, sk.Range[string]{Cursor: "x"}) },
		} {
			refused(t, l.fail(func(turn *sk.Turn) {
				defer func() { _ = recover() }()
				texts.Put(turn, "k", 1)
				misuse(turn)
			}), 500, "changed nothing")
			refused(t, l.fail(func(turn *sk.Turn) {
				var helpers sync.WaitGroup
				helpers.Go(func() { misuse(turn) })
				helpers.Wait()
			}), 500, "changed nothing")
		}
		l.read(func(turn *sk.Turn) { equal(t, "rows", texts.Len(turn)+small.Len(turn), 0) })
	})
}

func TestAScanMayWriteAsItGoes(t *testing.T) {
	l := newLab()
	log := sk.Table[int, int](l.Type, "log")
	l.run(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		l.write(func(turn *sk.Turn) {
			for n := range 200 {
				log.Append(turn, n)
			}
		})
		l.write(func(turn *sk.Turn) {
			for n := range log.Scan(turn, sk.Range[int]{}) {
				equal(t, "the row is odd", n%2, 1)
				log.Delete(turn, n+1)
			}
		})
		l.read(func(turn *sk.Turn) { equal(t, "rows", log.Len(turn), 100) })
	})
}

func TestCompoundKeysAndTheirCursor(t *testing.T) {
	type key struct {
		Room string
		At   time.Time
		N    int
	}
	l := newLab()
	said := sk.Table[key, sk.None](l.Type, "said")
	at := func(hour int) time.Time { return time.Date(2030, 1, 1, hour, 0, 0, 0, time.UTC) }
	keys := []key{{"a", at(1), 5}, {"b", at(1), -1}, {"b", at(1), 0}, {"b", at(2), -7}, {"b", at(3), -1}, {"c", at(0), 0}}
	l.run(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		l.write(func(turn *sk.Turn) {
			for _, k := range keys {
				said.Put(turn, key{k.Room, k.At.In(time.FixedZone("", k.N*3600)), k.N}, sk.None{})
			}
		})
		l.read(func(turn *sk.Turn) {
			r := sk.Range[key]{Equal: &key{Room: "b"}, Parts: 1, From: &key{At: at(1)}, To: &key{At: at(3)}}
			equal(t, "a range", keysOf(turn, said, r), keys[1:4])
			r.After = &keys[1]
			equal(t, "its next page", keysOf(turn, said, r), keys[2:4])
		})
		for _, unclear := range []sk.Range[key]{{Equal: &key{Room: "b"}}, {From: &keys[1]}, {Equal: &keys[0], Parts: 2, To: &keys[1]}} {
			refused(t, l.ask(func(turn *sk.Turn) { keysOf(turn, said, unclear) }), 500, "changed nothing")
		}
	})
}

func TestARowsTypeChangesAsAStatesDoes(t *testing.T) {
	type (
		first struct{ Cents int }
		wider struct {
			Cents int
			Note  string
		}
		second struct{ Euros float64 }
	)
	old, added, changed, rekeyed := newLab(), newLab(), newLab(), newLab()
	oldRows, addedRows := sk.Table[int, first](old.Type, "rows"), sk.Table[int64, wider](added.Type, "rows")
	rekeyedRows := sk.Table[string, first](rekeyed.Type, "rows")
	changedRows := sk.Table[int, second](changed.Type, "rows", sk.RowVersion(2, func(_ int, stored []byte) (second, error) {
		var row first
		err := json.Unmarshal(stored, &row)
		return second{float64(row.Cents) / 100}, err
	}))
	added.run(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		added.write(func(turn *sk.Turn) {
			for range 3 {
				addedRows.Append(turn, wider{100, "kept"})
			}
		})
		added.deploy(old)
		old.write(func(turn *sk.Turn) {
			oldRows.Put(turn, 1, first{150})
			oldRows.Delete(turn, 2)
			oldRows.Put(turn, 2, first{250})
		})
		old.deploy(added)
		added.read(func(turn *sk.Turn) {
			var rows []wider
			for _, row := range addedRows.Scan(turn, sk.Range[int64]{}) {
				rows = append(rows, row)
			}
			equal(t, "after older code", rows, []wider{{150, "kept"}, {250, ""}, {100, "kept"}})
		})

		added.deploy(changed)
		changed.write(func(turn *sk.Turn) {
			row, _ := changedRows.Get(turn, 1)
			equal(t, "migrated", row, second{1.5})
			changedRows.Put(turn, 1, row)
		})
		changed.deploy(old)
		refused(t, old.ask(func(turn *sk.Turn) { oldRows.Get(turn, 1) }), 503, "stored in version 2")
		refused(t, old.fail(func(turn *sk.Turn) { oldRows.Put(turn, 1, first{}) }), 503, "stored in version 2")
		old.read(func(turn *sk.Turn) {
			equal(t, "a row that was not put", keysOf(turn, oldRows, sk.Range[int]{From: new(2)}), []int{2, 3})
		})

		old.deploy(rekeyed)
		refused(t, rekeyed.ask(func(turn *sk.Turn) { rekeyedRows.Get(turn, "1") }), 500, "changed nothing")
		rekeyed.write(func(turn *sk.Turn) {
			rekeyedRows.Clear(turn)
			rekeyedRows.Put(turn, "1", first{})
		})
	})
}

func TestHooksAndSingletonsHaveTables(t *testing.T) {
	l, board := newLab(), sk.Singleton[state]("board")
	log, posts := sk.Table[int, string](l.Type, "log"), sk.Table[int, string](board, "posts")
	count := sk.DefineSingletonQuery(board, "count", sk.NoInput(func(turn *sk.Turn, _ *state) (int, error) { return posts.Len(turn), nil }))
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		lines := func() (all string) {
			l.read(func(turn *sk.Turn) {
				for n, line := range log.Scan(turn, sk.Range[int]{}) {
					all += fmt.Sprint(n, line, " ")
				}
			})
			return all
		}
		equal(t, "an absent entity", lines(), "1start ")
		equal(t, "stored entities", len(k.Entities(l.Type)), 0)
		l.write(func(turn *sk.Turn) { log.Append(turn, "command") })
		k.Restart()
		equal(t, "a stored one", lines(), "1start 2command 3stop2 4start ")
		n, err := count.Call(t.Context(), k.Cluster(), sk.None{})
		ok(t, err)
		equal(t, "the singleton's starts", n, 2)
	}, func(app *sk.App) {
		l.OnStart(app, func(turn *sk.Turn, _ *state) error { log.Append(turn, "start"); return nil })
		l.OnStop(app, func(turn *sk.Turn, _ *state) error {
			log.Append(turn, fmt.Sprint("stop", len(keysOf(turn, log, sk.Range[int]{}))))
			return nil
		})
		board.OnStart(app, func(turn *sk.Turn, _ *state) error { posts.Append(turn, "up"); return nil })
	})
}

// lastReply hears what the SDK does not show.
type lastReply struct{ call.Reply }

func (*lastReply) Depart(context.Context, *call.Request) *call.Error { return nil }

func (l *lastReply) Returned(_ *call.Request, reply call.Reply) { l.Reply = reply }

func TestATurnThatChangesOnlyRowsChangesTheVersion(t *testing.T) {
	l := newLab()
	seen := sk.Table[string, int](l.Type, "seen")
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		versionAfter := func(n int) string {
			var heard lastReply
			l.script = func(turn *sk.Turn, _ *state) error { seen.Put(turn, "k", n); return nil }
			_, err := l.command.Call(call.WithOrigin(t.Context(), &heard), k.Cluster(), "a", sk.None{})
			ok(t, err)
			return heard.Version
		}
		first, second := versionAfter(1), versionAfter(2)
		equal(t, "changed", first != second, true)
		equal(t, "after a put of the same", versionAfter(2), second)
	})
}

func TestDeclarationsAreChecked(t *testing.T) {
	t.Parallel()
	type hidden struct{ n int } //nolint:unused // it is there to be refused
	l, local := newLab(), sk.Entity[nearID, state]("near", sk.Local())
	none := func(string, *state) []sk.Entry[int, int] { return nil }
	sk.Table[float64, int](l.Type, "floats")
	sk.Table[hidden, hidden](l.Type, "Hidden", sk.RowTTL(0))
	sk.Table[int, int](l.Type, "floats", sk.RowVersion[int](2, nil))
	sk.Table[int, int](local, "rows")
	sk.Index(l.Type, "twice", none, sk.ByCaller())
	sk.Index(l.Type, "twice", none)
	app := sk.NewApp()
	app.Host(l.Type, local)
	_, err := app.OpenAPI()
	for _, says := range []string{
		"float64 cannot be a key", "make its field n an exported", `the name of table "Hidden"`, "RowTTL is 0s", `a row of table "Hidden" would lose data`,
		`table "floats" is declared twice`, "row version 2 has no migration", `table "rows" does not apply`, "ByCaller is for", `index "twice" is declared twice`,
	} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("nothing says %q in: %v", says, err)
		}
	}
}

type nearID string

func TestTheKitShowsRowsAndEntries(t *testing.T) {
	l := newLab()
	seen, x := sk.Table[int, string](l.Type, "seen", sk.RowTTL(time.Hour)), sk.Index(l.Type, "n", byN(1))
	l.run(t, func(t *testing.T, k *shardkeeltest.Kit) {
		equal(t, "an absent entity's rows", len(shardkeeltest.Rows(k, seen, "a")), 0)
		l.write(func(turn *sk.Turn) {
			for range 2500 {
				seen.Append(turn, "x")
			}
			seen.PutUntil(turn, -1, "for ever", time.Time{})
		})
		equal(t, "rows", len(shardkeeltest.Rows(k, seen, "a")), 2501)
		k.Advance(time.Hour)
		equal(t, "after their time", shardkeeltest.Rows(k, seen, "a"), []sk.Entry[int, string]{{Key: -1, Value: "for ever"}})
		equal(t, "entries", shardkeeltest.Entries(k, x), []sk.Item[string, int, sk.None]{{ID: "a"}})
	})
}

func TestATurnThatHasMadeACommandIsNotCalledSafeToRepeat(t *testing.T) {
	old, newer := newLab(), newLab()
	oldRows := sk.Table[int, int](old.Type, "rows")
	newerRows := sk.Table[int, int](newer.Type, "rows", sk.RowVersion(2, func(int, []byte) (int, error) { return 0, nil }))
	charge := sk.DefineCommand(old.Type, "charge", sk.Bare(func(*sk.Turn, *state) error { return nil }))
	newer.run(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		newer.write(func(turn *sk.Turn) { newerRows.Append(turn, 1) })
		newer.deploy(old)
		err := old.fail(func(turn *sk.Turn) {
			_, err := charge.Ask(turn, "b", sk.None{})
			equal(t, "the charge", err, nil)
			oldRows.Get(turn, 1)
		})
		if e, is := errors.AsType[*sk.Error](err); !is || e.Status != 503 || e.Outcome != sk.Unknown {
			t.Errorf("got %v, want 503 with an unknown outcome", err)
		}
	})
}
