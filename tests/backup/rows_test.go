package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/tool/backup"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// oddKeys are in their order.
var oddKeys = []string{"", "\x00", "\x00\x00", "\x01\x02", "\t", "\ta\t\t", "\r\n", " ", "!", `"\`, "<a>", "é", "\u2028", "\ufeff", "\ufffd", "😀"}

// A depot is a worker whose shelves have each of their labels as a row and, if it is indexed, as an entry.
type depot struct {
	shelf   *sk.Type[string, []string]
	labels  *sk.TableType[string, string]
	log     *sk.TableType[int, int]
	byLabel *sk.IndexType[string, string, string]
	command *sk.CommandMethod[string, []string, int, sk.None]
	scripts sync.Map
	serial  int

	t    *testing.T
	c    *sk.Cluster
	stop func()
}

// startDepot declares the index if it is given a function, which runs before each shelf's entries are made.
func startDepot(t *testing.T, url string, shards int, indexing func(id string)) *depot {
	t.Helper()
	d := &depot{t: t, shelf: sk.Entity[string, []string]("shelf", sk.Deletable())}
	d.labels, d.log = sk.Table[string, string](d.shelf, "labels"), sk.Table[int, int](d.shelf, "log")
	d.command = sk.DefineCommand(d.shelf, "run", sk.NoResult(func(t *sk.Turn, labels *[]string, n int) error {
		script, _ := d.scripts.Load(n)
		script.(func(*sk.Turn, *[]string))(t, labels)
		return nil
	}))
	if indexing != nil {
		d.byLabel = sk.Index(d.shelf, "label", func(id string, labels *[]string) (entries []sk.Entry[string, string]) {
			indexing(id)
			for _, label := range *labels {
				entries = append(entries, sk.Entry[string, string]{Key: label, Value: label})
			}
			return entries
		})
	}
	app := sk.NewApp(sk.Config{RedisURL: url, Shards: shards, LogLevel: "error"})
	app.Host(d.shelf)
	d.stop, d.c = run(t, app), app.Cluster()
	return d
}

func indexed(string) {}

func (d *depot) on(id string, script func(t *sk.Turn, labels *[]string)) {
	d.t.Helper()
	d.serial++
	d.scripts.Store(d.serial, script)
	_, err := d.command.Call(d.t.Context(), d.c, id, d.serial)
	must(d.t, err)
}

func (d *depot) label(id string, with ...string) {
	d.t.Helper()
	d.on(id, func(t *sk.Turn, labels *[]string) {
		*labels = with
		for _, label := range with {
			d.labels.PutUntil(t, label, label, farOff)
		}
	})
}

func awaitIndex[K, V any](t *testing.T, c *sk.Cluster, x *sk.IndexType[string, K, V], r sk.Range[K]) []sk.Item[string, K, V] {
	t.Helper()
	var page sk.Page[string, K, V]
	harness.Eventually(t, "the index to be whole", func(ctx context.Context) (err error) {
		page, err = x.Find(ctx, c, r)
		return err
	})
	return page.Items
}

// fields returns those of a type's shards that have a prefix, sorted.
func fields(redis *redistest.Server, typ, prefix string) []string {
	return gather(redis, "shardkeel:{"+typ+":*}", prefix, "HKEYS")
}

// ordered is fields for the names in the shards' orders.
func ordered(redis *redistest.Server, typ, prefix string) []string {
	return gather(redis, "shardkeel:{"+typ+":*}:order", prefix, "ZRANGE", 0, -1)
}

func gather(redis *redistest.Server, keys, prefix, command string, args ...any) (names []string) {
	for _, key := range redis.MustDo("KEYS", keys).([]any) {
		for _, name := range redis.MustDo(append([]any{command, key}, args...)...).([]any) {
			if strings.HasPrefix(name.(string), prefix) {
				names = append(names, name.(string))
			}
		}
	}
	return slices.Sorted(slices.Values(names))
}

func none(names []string) error {
	if len(names) > 0 {
		return fmt.Errorf("%d are there, such as %q", len(names), names[0])
	}
	return nil
}

func export(t *testing.T, redis *redistest.Server, o backup.ExportOptions) (string, backup.Summary) {
	t.Helper()
	var file bytes.Buffer
	summary, err := backup.Export(t.Context(), open(t, redis.URL, "shardkeel"), &file, o)
	must(t, err)
	return file.String(), summary
}

func imported(t *testing.T, file string, shards map[string]int) *redistest.Server {
	t.Helper()
	redis := redistest.Real(t)
	must(t, load(t, open(t, redis.URL, "shardkeel"), file, shards))
	return redis
}

func TestRowsAndIndexEntriesSurviveAnExport(t *testing.T) {
	t.Parallel()
	ids, source := []string{"a", "b c", "d", "é"}, redistest.Real(t)
	d := startDepot(t, source.URL, 3, indexed)
	for _, id := range ids {
		d.label(id, oddKeys...)
		d.on(id, func(t *sk.Turn, _ *[]string) {
			d.log.Put(t, -5, 0)
			d.log.Append(t, 0)
			d.log.Delete(t, d.log.Append(t, 0))
		})
	}
	d.on("brief", func(t *sk.Turn, _ *[]string) { d.log.PutUntil(t, 7, 0, t.Now().Add(2*time.Second)) })
	d.stop()
	file, summary := export(t, source, backup.ExportOptions{})
	if rows := len(fields(source, "shelf", "w:")); rows < len(ids)*len(oddKeys) || summary.Damaged > 0 || !strings.Contains(summary.Counts.String(), fmt.Sprintf(" rows %d,", rows)) {
		t.Errorf("Redis has %d rows, and the summary is %+v", rows, summary)
	}

	for name, shards := range map[string]map[string]int{"the same shard count": nil, "another": {"shelf": 7}} {
		redis := imported(t, file, shards)
		if got, want := ordered(redis, "shelf", ""), ordered(source, "shelf", ""); !slices.Equal(got, want) {
			t.Errorf("with %s the orders have\n%q, and had\n%q", name, got, want)
		}
		d := startDepot(t, redis.URL, 0, indexed)
		var want []sk.Item[string, string, string]
		for _, k := range oddKeys {
			for _, id := range ids {
				want = append(want, sk.Item[string, string, string]{ID: id, Key: k, Value: k})
			}
		}
		if got := awaitIndex(t, d.c, d.byLabel, sk.Range[string]{}); !slices.Equal(got, want) {
			t.Errorf("with %s the index has %q", name, got)
		}
		for _, id := range ids {
			d.on(id, func(turn *sk.Turn, _ *[]string) {
				var keys, values []string
				for k, v := range d.labels.Scan(turn, sk.Range[string]{}) {
					keys, values = append(keys, k), append(values, v)
				}
				next := d.log.Append(turn, 0)
				log := slices.Sorted(maps.Keys(maps.Collect(d.log.Scan(turn, sk.Range[int]{}))))
				if !slices.Equal(keys, oddKeys) || !slices.Equal(values, oddKeys) || d.labels.Len(turn) != len(keys) || !slices.Equal(log, []int{-5, 1, 3}) {
					t.Errorf("with %s %q has the labels %q, %q, and after an append of %d the log %v", name, id, keys, values, next, log)
				}
			})
			must(t, d.shelf.Delete(t.Context(), d.c, id))
		}
		// Nothing calls the shelf whose row expires.
		harness.Eventually(t, "the deleted and the expired rows to go", func(context.Context) error {
			return errors.Join(none(ordered(redis, "shelf", "")), none(fields(redis, "shelf", "w:")))
		})
	}

	redis := imported(t, file, map[string]int{"shelf": 2})
	startDepot(t, redis.URL, 0, nil)
	harness.Eventually(t, "a worker that lacks the index to free its entries", func(context.Context) error {
		return errors.Join(none(ordered(redis, "shelf", "i:")), none(fields(redis, "shelf", record.FieldKept)))
	})
	if file, _ := export(t, redis, backup.ExportOptions{}); strings.Contains(file, "i:label") || len(fields(redis, "shelf", "w:a\t")) != len(oddKeys)+2 {
		t.Errorf("the entries stayed, or the rows did not:\n%s", file)
	}
}

func TestAnExportLeavesOutTheRowsThatAwaitASweep(t *testing.T) {
	t.Parallel()
	source := redistest.Real(t)
	proxy := source.Proxy()
	d := startDepot(t, proxy.URL, 1, nil)
	for _, id := range []string{"doomed", "later"} {
		d.on(id, func(t *sk.Turn, _ *[]string) {
			for range 1000 {
				d.log.Append(t, 0)
			}
		})
	}
	steps := 0 // The proxy matches under its lock.
	secondStep := proxy.Inject(redistest.Rule{Action: redistest.HoldRequest, Match: func(c redistest.Command) bool {
		if !harness.IsSweepStep(c) {
			return false
		}
		steps++
		return steps > 1
	}})
	// The table lives on under the same name, with one row.
	d.on("doomed", func(t *sk.Turn, _ *[]string) {
		d.log.Clear(t)
		d.log.Append(t, 0)
	})
	secondStep.Wait()
	if left := len(fields(source, "shelf", "w:doomed")); left < 2 || left > 1000 {
		t.Fatalf("the sweep is not under way: it has left %d rows", left)
	}
	still, _ := export(t, source, backup.ExportOptions{})
	// Between this one's moment and its reads the sweep ends, and so does another, of rows that it must keep.
	moving, _ := export(t, source, backup.ExportOptions{OnLive: func(int, time.Duration) {
		secondStep.Release()
		must(t, d.shelf.Delete(t.Context(), d.c, "later"))
		harness.Eventually(t, "the sweeps to end", func(context.Context) error { return none(fields(source, "shelf", "g:")) })
	}})
	for _, file := range []string{still, moving} {
		redis := imported(t, file, nil)
		if doomed, later := len(fields(redis, "shelf", "w:doomed")), len(fields(redis, "shelf", "w:later")); doomed != 1 || later != 1000 {
			t.Errorf("the shelves have %d and %d rows, want 1 and 1000", doomed, later)
		}
		must(t, none(fields(redis, "shelf", "g:")))
	}
}

func TestAnIndexThatIsExportedHalfBuiltBecomesWhole(t *testing.T) {
	t.Parallel()
	const shelves = 40
	source := redistest.Real(t)
	d := startDepot(t, source.URL, 2, nil)
	for n := range shelves {
		d.label(fmt.Sprint(n), "x")
	}
	d.stop()
	proceed := make(chan struct{})
	defer close(proceed)
	startDepot(t, source.URL, 2, func(id string) {
		if id == "7" {
			<-proceed
		}
	})
	harness.Eventually(t, "some entries", func(context.Context) error {
		if len(ordered(source, "shelf", "i:")) == 0 {
			return errors.New("there are none")
		}
		return nil
	})
	file, _ := export(t, source, backup.ExportOptions{})
	redis := imported(t, file, map[string]int{"shelf": 3})
	if n := len(ordered(redis, "shelf", "i:")); n == 0 || n >= shelves {
		t.Fatalf("the file has %d entries", n)
	}
	d = startDepot(t, redis.URL, 0, indexed)
	if got := awaitIndex(t, d.c, d.byLabel, sk.Range[string]{}); len(got) != shelves {
		t.Errorf("the first answer has %d of %d entries", len(got), shelves)
	}
}

func TestAnEditedRowOrEntryIsRefused(t *testing.T) {
	t.Parallel()
	redis, file := redistest.Real(t), string(readFile(t, fixtureOf(record.Format).export))
	s, lines := open(t, redis.URL, "shardkeel"), strings.SplitAfter(file, "\n")
	const row, meta = `{"kind":"row","prefix":"diary","id":"binder","name":"pages`, `{"kind":"timers","prefix":"diary","id":"binder"`
	for _, edit := range []struct{ line, old, new, want string }{
		{row, `"text":"1 0 `, `"text":"`, "a stored row is not a version, a time and a value"},
		{row, `"text":"1 0 `, `"text":"1 -1 `, "a stored row is not"},
		{row, `"text":`, `"txet":`, "it has no value"},
		{row, `"name":`, `"nome":`, `its "name" is missing`},
		{row, `pages\t`, `pages `, "its name is not a table, a life and a key"},
		{row, `\tpb1"`, `\tpz1"`, "its name is not a table, a life and a key"},
		{meta, `\tbinder\t`, `\tann\t`, "an index entry is damaged, or is another entity's"},
		{meta, `"i:opening`, `"w:opening`, "an index entry is damaged"},
		{meta, `"rows":1`, `"rows":"one"`, "tables.rows"},
	} {
		at := slices.IndexFunc(lines, func(l string) bool { return strings.HasPrefix(l, edit.line) })
		err := load(t, s, strings.Replace(file, lines[at], strings.Replace(lines[at], edit.old, edit.new, 1), 1), nil)
		wantError(t, err, fmt.Sprintf("line %d: ", at+1))
		wantError(t, err, edit.want)
	}
	wantError(t, load(t, s, strings.Replace(file, "kept", "lost", 1), nil), "checksum does not match")
	if keys := redis.MustDo("DBSIZE"); keys != int64(0) {
		t.Errorf("Redis has %v keys", keys)
	}
}

func TestADamagedRowIsCarriedAndCanStillBeSwept(t *testing.T) {
	t.Parallel()
	source := redistest.Real(t)
	d := startDepot(t, source.URL, 1, nil)
	d.label("a", "x")
	d.stop()
	field := fields(source, "shelf", "w:")[0]
	source.MustDo("HSET", "shardkeel:{shelf:0}", field, "what")
	file, summary := export(t, source, backup.ExportOptions{})
	redis := imported(t, file, nil)
	if got := redis.MustDo("HGET", "shardkeel:{shelf:0}", field); got != "what" || summary.Damaged != 1 {
		t.Errorf("the row is %q, and the summary %+v", got, summary)
	}
	d = startDepot(t, redis.URL, 0, nil)
	must(t, d.shelf.Delete(t.Context(), d.c, "a"))
	harness.Eventually(t, "the row to go", func(context.Context) error { return none(fields(redis, "shelf", "w:")) })
}
