package backup_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/tool/backup"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/bank"
	"github.com/shardkeel/shardkeel/tests/history"
)

// startWallets runs a worker of package bank, and of the built-in sequence.
func startWallets(t *testing.T, url string, shards int) (stop func()) {
	t.Helper()
	app := sk.NewApp(sk.Config{RedisURL: url, Shards: shards, LogLevel: "error", Builtins: []string{"sequence"}})
	builtin.Register(app)
	bank.Host(app, bank.Indexed, false)
	bank.Host(app, bank.Plain, false)
	return run(t, app)
}

// restoreWallets imports a file with other shard counts, and returns once nothing is held. No call has been made by then.
func restoreWallets(t *testing.T, file []byte) (g *harness.Gateway, stop func()) {
	t.Helper()
	redis := redistest.Start(t)
	mustCLI(t, redis, bytes.NewReader(file), "import", "-", "--shards", bank.Indexed+"=5,"+bank.Plain+"=1")
	stop = startWallets(t, redis.URL, 0)
	bank.AwaitSettled(t, redis)
	g = harness.New(t, redis).Gateway()
	awaitReady(t, g)
	return g, stop
}

func awaitReady(t *testing.T, g *harness.Gateway) {
	t.Helper()
	harness.Eventually(t, "the gateway to be ready", g.Ready)
}

func TestAnExportAmidTransactionsIsOfOneMoment(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	startWallets(t, redis.URL, harness.QuickShards)
	g := harness.New(t, redis, "SHARDKEEL_CALL_TIMEOUT=20s").Gateway()
	awaitReady(t, g)
	teller := &bank.Teller{T: t, History: history.NewRecorder(1), Gateway: func() *harness.Client { return g.Client }}
	load := teller.Start(1, bank.Spread)

	type moment struct {
		file []byte
		// acknowledged has the calls that had ended before the export began.
		acknowledged []history.Op
	}
	var moments []moment
	for _, kind := range []string{"intent", "decision"} {
		load.Await(10)
		harness.Eventually(t, "an export with some "+kind, func(context.Context) error {
			ops := teller.History.Ops()
			file, summary := export(t, redis, backup.ExportOptions{})
			if summary.Counts[kind] == 0 || summary.Counts["intent"] == 0 {
				load.Await(1)
				return fmt.Errorf("it has %v", summary.Counts)
			}
			moments = append(moments, moment{[]byte(file), ops})
			return nil
		})
	}
	load.Stop()
	load.Audit()
	teller.History.Verify(t)

	for _, m := range moments {
		var stop func()
		g, stop = restoreWallets(t, m.file)
		// This cluster has a past of its own.
		teller.History = history.NewRecorder(1)
		load.Audit()
		restored := map[string][]int64{}
		for _, op := range teller.History.Ops() {
			if op.Outcome == history.OK {
				restored[op.Entity] = op.List
			}
		}
		for _, op := range m.acknowledged {
			if list := restored[op.Entity]; !slices.Equal(op.List, list[:min(len(list), len(op.List))]) {
				t.Fatalf("%s was restored as %v, and before the export %v gave %v", op.Entity, list, op, op.List)
			}
		}
		stop()
	}
}

func TestAnImportSettlesTheTransactionsThatWereInFlight(t *testing.T) {
	t.Parallel()
	payer, other, payee := bank.Wallet{Type: bank.Indexed, ID: "a"}, bank.Wallet{Type: bank.Plain, ID: "b"}, bank.Wallet{Type: bank.Plain, ID: "c"}
	steps := []string{payee.Add(1, 5), payer.Add(1, -7), other.Add(1, 2), `{"singleton":"sequence","method":"next"}`}
	for name, decided := range map[string]bool{"undecided": false, "decided": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Real(t)
			harness.Build(t, "github.com/shardkeel/shardkeel/cmd/shardkeel")
			proxy := redis.Proxy()
			stop := startWallets(t, proxy.URL, 4)
			g := harness.New(t, redis, "SHARDKEEL_CALL_TIMEOUT=20s").Gateway()
			awaitReady(t, g)
			g.SingletonCommand("sequence", "next", "").WantBody(t, `{"value":1}`)

			reached, release := bank.Stall(proxy, decided)
			var first *harness.Response
			var calling sync.WaitGroup
			calling.Go(func() { first = bank.Transact(g.Client, "key", steps...) })
			defer calling.Wait()
			defer release()
			reached()
			file, said := mustCLI(t, redis, nil, "export", "-")
			release()
			calling.Wait()
			stop()
			records, want := 3, []int{0, 0, 0}
			if decided {
				records, want = 4, []int{-7, 2, 5}
			}
			if !strings.Contains(said, fmt.Sprint("intents and decisions of transactions ", records)) {
				t.Errorf("the export said: %s", said)
			}

			g, _ = restoreWallets(t, file)
			wantCents := func(want ...int) {
				t.Helper()
				teller := &bank.Teller{T: t, History: history.NewRecorder(0), Gateway: func() *harness.Client { return g.Client }}
				teller.Expect(1, []bank.Wallet{payer, other, payee}, -7, 2, 5)
				for i, s := range teller.Audit(payer, other, payee) {
					if s.Cents != want[i] {
						t.Errorf("wallet %d is %+v, want the cents %v", i, s, want)
					}
				}
			}
			wantCents(want...)
			// An intent's state takes the place of the entity's, so it must have been advanced too.
			var next struct{ Value int64 }
			must(t, json.Unmarshal([]byte(g.SingletonCommand("sequence", "next", "").Want(t, http.StatusOK).Body), &next))
			if next.Value < 1e9 {
				t.Errorf("the sequence gave %d", next.Value)
			}
			again := bank.Transact(g.Client, "key", steps...).Want(t, http.StatusOK)
			replayed := again.Header.Get("Idempotent-Replayed") == "true"
			if replayed != decided || decided && first.Status == http.StatusOK && again.Body != first.Body {
				t.Errorf("the key got %v, and after the import %v; replayed is %t", first, again, replayed)
			}
			wantCents(-7, 2, 5)
		})
	}
}

// stallTransactions returns the commands that give the fixtures two transactions in flight, of which one is decided.
// A worker that stops in good order would settle them, so each is stalled in a cluster of its own, and copied from there.
func stallTransactions(t *testing.T) (commands [][]any) {
	for name, decided := range map[string]bool{"undecided": false, "decided": true} {
		redis := redistest.Real(t)
		proxy := redis.Proxy()
		_, stop := startWorker(t, proxy.URL, fixtureShards, false)
		g := harness.New(t, redis).Gateway()
		awaitReady(t, g)
		reached, release := bank.Stall(proxy, decided)
		var calling sync.WaitGroup
		calling.Go(func() { bank.Transact(g.Client, "", pledge(name)...) })
		reached()
		shardFields(redis, func(key, field, value string) {
			if kind, _, _ := record.SplitField(field); kind == 0 || record.KindOf(kind).Lapses {
				return
			}
			commands = append(commands, []any{"HSET", key, field, value})
			for _, name := range redis.MustDo("ZRANGE", key+":due", 0, -1).([]any) {
				if strings.HasPrefix(name.(string), field) {
					commands = append(commands, []any{"ZADD", key + ":due", redis.MustDo("ZSCORE", key+":due", name), name})
				}
			}
			for _, entry := range redis.MustDo("ZRANGE", key+":order", 0, -1).([]any) {
				commands = append(commands, []any{"ZADD", key + ":order", 0, entry})
			}
		})
		release()
		calling.Wait()
		stop()
	}
	return commands
}

// pledge has the steps that write a line to two diaries, of which the first is held.
func pledge(line string) (steps []string) {
	for _, id := range []string{line + "-holder", line + "-last"} {
		steps = append(steps, fmt.Sprintf(`{"type":"diary","id":%q,"method":"write","input":%q}`, id, line))
	}
	return steps
}

func wantStalledTransactionsSettled(t *testing.T, g *harness.Gateway, redis *redistest.Server) {
	harness.Eventually(t, "the intents and the decision to go", func(context.Context) error {
		return none(slices.Concat(fields(redis, "diary", "h:"), fields(redis, "diary", "c:")))
	})
	for _, role := range []string{"-holder", "-last"} {
		awaitView(t, g, "diary", "decided"+role, `["decided"]`)
		g.View("diary", "undecided"+role).Want(t, http.StatusNotFound)
	}
}
