package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/pgtest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	marketPackage = "github.com/shardkeel/shardkeel/examples/market"
	customers     = 150
)

// market is a cluster of the example, which a stock worker mirrors.
type market struct {
	database
	*harness.Cluster
	gateway *harness.Gateway
	// name is the cluster's.
	name    string
	written atomic.Int64
}

func newMarket(db database, redis *redistest.Server, name string, env ...string) *market {
	m := &market{database: db, name: name, Cluster: harness.New(db.t, redis, append(env, "SHARDKEEL_CLUSTER_NAME="+name, "SHARDKEEL_REBALANCE_RATE=1")...)}
	m.gateway = m.Gateway()
	return m
}

func (m *market) startMirror() *harness.Worker {
	return m.Worker("SHARDKEEL_BUILTINS=none", "SHARDKEEL_POSTGRES_URL="+m.url, "SHARDKEEL_POSTGRES_TYPES=wallet, order")
}

// write makes one random write, which must succeed. Under its key the gateway repeats one that a killed worker has left open.
func (m *market) write(dice *rand.Rand) {
	id, key := fmt.Sprint("c", dice.IntN(customers)), []string{"Idempotency-Key", random(20)}
	credit := func(id string) string {
		return fmt.Sprintf(`{"type":"wallet","id":%q,"method":"credit","input":{"cents":3}}`, id)
	}
	var r *harness.Response
	switch kind := dice.IntN(12); {
	case kind < 6:
		r = m.gateway.Command("wallet", id, "credit", fmt.Sprintf(`{"cents":%d}`, 1<<53+dice.IntN(9)), key...)
	case kind < 8:
		r = m.gateway.Command("order", fmt.Sprint("o", dice.IntN(customers)), "place", `{"customer":"`+id+`","cents":5}`, key...)
	case kind < 10:
		r = m.gateway.Transact([]string{credit(id), credit(fmt.Sprint("c", dice.IntN(customers)))}, key...)
	default:
		r = m.gateway.Delete([]string{"wallet", "order"}[kind-10], []string{id, "o" + id[1:]}[kind-10], key...)
	}
	if m.written.Add(1); r.Status != 200 && r.Status != 204 {
		m.t.Errorf("a write has failed: %v", r)
	}
}

// under runs steps under load. Each waits for more writes first, and so does the end.
func (m *market) under(steps ...func()) {
	var over atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer over.Store(true)
	for range 4 {
		dice := rand.New(rand.NewPCG(uint64(m.written.Load()), rand.Uint64()))
		writers.Go(func() {
			for !over.Load() {
				m.write(dice)
				time.Sleep(5 * time.Millisecond) // which leaves the other tests some processor
			}
		})
	}
	for _, step := range append(steps, func() {}) {
		enough := m.written.Load() + 100
		harness.Eventually(m.t, "more writes", func(context.Context) error {
			if left := enough - m.written.Load(); left > 0 {
				return fmt.Errorf("%d are left", left)
			}
			return nil
		})
		step()
	}
}

// fields returns all that Redis has of a type's shards.
func (m *market) fields(typ string) map[string]string {
	fields := map[string]string{}
	for _, key := range m.Redis.MustDo("KEYS", m.name+":{"+typ+":*}").([]any) {
		for pair := range slices.Chunk(m.Redis.MustDo("HGETALL", key).([]any), 2) {
			if name := pair[0].(string); name[0] == 'u' {
				fields[name+key.(string)] = ""
			} else {
				fields[name] = pair[1].(string)
			}
		}
	}
	return fields
}

// stored reads the cluster past Shardkeel, in the form of the query in awaitEqual.
func (m *market) stored() (lines []string, changes int) {
	for _, typ := range []string{"order", "wallet"} {
		fields := m.fields(typ)
		for name, value := range fields {
			words, parts := strings.SplitN(value, " ", 3), strings.Split(name[2:], "\t")
			var state struct {
				Cents    int64
				Customer string
			}
			_ = json.Unmarshal([]byte(words[len(words)-1]), &state) // only states and rows are looked at
			switch {
			case name[0] == 'u':
				changes++
			case name[0] == 'e':
				lines = append(lines, fmt.Sprintf("%s %s %d %s", parts[0], words[0], state.Cents, state.Customer))
			case name[0] == 'w' && fields["g:"+strings.Join(parts[:3], "\t")] == "":
				lines = append(lines, fmt.Sprintf("%s %s %d %s", parts[0], parts[1], state.Cents, parts[3][2:]))
			}
		}
	}
	slices.Sort(lines)
	return lines, changes
}

func (m *market) awaitEqual(after string) {
	m.t.Helper()
	const mirrored = `SELECT concat_ws(' ', id, version, state->'cents', '') COLLATE "C" FROM shardkeel.wallet
		UNION ALL SELECT concat_ws(' ', id, version, state->'cents', state->>'customer') FROM shardkeel.order
		UNION ALL SELECT concat_ws(' ', id, name, value->'cents', key) FROM shardkeel.wallet$rows ORDER BY 1`
	var stored []string
	harness.Eventually(m.t, "the tables to equal the cluster after "+after, func(ctx context.Context) error {
		var changes int
		if stored, changes = m.stored(); changes > 0 || len(stored) < 20 {
			return fmt.Errorf("Redis has %d states and rows, and keeps %d changes", len(stored), changes)
		}
		return m.differs(ctx, mirrored, stored)
	})
	awaitStatus(m.t, m.gateway, "live", "")
	m.t.Logf("after %s and %d writes, all %d rows are equal", after, m.written.Load(), len(stored))
}

func run(t *testing.T, env []string, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = env
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

func TestTheTablesEqualTheClusterWhateverHappens(t *testing.T) {
	t.Parallel()
	// A crash loses the last transactions, each with its positions.
	server, redis := pgtest.Real(t, "synchronous_commit=off"), redistest.Real(t, redistest.NoAppendOnly())
	db := newDatabase(t, server, "")
	m := newMarket(db, redis, "first", "SHARDKEEL_SHARDS=12", "SHARDKEEL_DURABILITY=none")
	owners := []*harness.Worker{m.WorkerFrom(marketPackage), m.WorkerFrom(marketPackage)}
	m.gateway.AwaitOwned(owners...)
	var mirror *harness.Worker
	m.under(
		func() { mirror = m.startMirror(); mirror.UID() },
		func() { owners[0].Kill(); owners[0] = m.WorkerFrom(marketPackage) },
		server.Crash,
		func() { must(t, server.Start(t.Context())) },
		func() { mirror.Kill(); m.startMirror().UID() },
		func() { owners[1].Kill() },
	)
	m.awaitEqual("kills and a crash")
	checkGuide(db)

	redis.MustDo("SAVE")
	m.under()
	m.awaitEqual("more writes")
	redis.Restart()
	m.awaitEqual("Redis has gone back")

	dump, backup := filepath.Join(t.TempDir(), "dump"), filepath.Join(t.TempDir(), "backup")
	run(t, nil, server.Program("pg_dump"), "--clean", "--if-exists", "--file", dump, db.url)
	cli := harness.Build(t, proc.CLIPackage)
	run(t, []string{"SHARDKEEL_REDIS_URL=" + redis.URL, "SHARDKEEL_CLUSTER_NAME=first"}, cli, "export", backup)
	m.gateway.AwaitOwned(owners[0])
	m.under()
	m.awaitEqual("more writes")
	run(t, nil, server.Program("psql"), "--no-psqlrc", "--file", dump, db.url)
	m.awaitEqual("PostgreSQL is restored from a dump")

	// The backup is older than the tables, and its wallets get fewer shards.
	m.KillAll()
	run(t, []string{"SHARDKEEL_REDIS_URL=" + redis.URL, "SHARDKEEL_CLUSTER_NAME=second", "SHARDKEEL_DURABILITY=none"}, cli, "import", "--shards", "wallet=5", backup)
	m = newMarket(db, redis, "second", "SHARDKEEL_DURABILITY=none")
	m.WorkerFrom(marketPackage, "SHARDKEEL_POSTGRES_URL="+db.url, "SHARDKEEL_POSTGRES_TYPES=wallet,order")
	m.awaitEqual("an import")
}

// checkGuide runs the guide's queries.
func checkGuide(db database) {
	page, err := os.ReadFile("../../docs/postgres.md")
	must(db.t, err)
	queries := regexp.MustCompile("(?ms)^```sql\n(.*?)^```$").FindAllStringSubmatch(string(page), -1)
	if len(queries) < 3 {
		db.t.Fatalf("the guide has %d queries", len(queries))
	}
	for _, query := range queries {
		if rows := db.query(query[1]); len(rows) == 0 {
			db.t.Errorf("this finds nothing:\n%s", query[1])
		}
	}
}

func TestWithPostgreSQLAwayRedisStopsGrowingAndTheConsumerRecovers(t *testing.T) {
	t.Parallel()
	const retention = 256 << 10
	server, redis := pgtest.Real(t), redistest.Real(t)
	m := newMarket(newDatabase(t, server, ""), redis, "shop", "SHARDKEEL_SHARDS=12", fmt.Sprint("SHARDKEEL_FEED_RETENTION=", retention))
	owner := m.WorkerFrom(marketPackage)
	m.gateway.AwaitOwned(owner)
	m.startMirror()
	m.under()
	m.awaitEqual("the start")
	server.Crash()
	m.under()

	// These writes replace each other, so only the feed can grow.
	used := func() int {
		total := 0
		for _, key := range redis.MustDo("KEYS", "shop:{order:*").([]any) {
			total += int(redis.MustDo("MEMORY", "USAGE", key, "SAMPLES", 0).(int64))
		}
		return total
	}
	before, most, name := used(), 0, random(900)
	for n := range 6 * retention / len(name) {
		m.gateway.Command("order", "large"+strconv.Itoa(n%40), "place", `{"customer":"`+name+`","cents":`+strconv.Itoa(n)+`}`).Want(t, 200)
		if n%20 == 0 {
			most = max(most, used()-before)
		}
	}
	// Each order has the name in its state, and twice in its index entry.
	if most -= 40 * 4 * len(name); most < retention/4 || most > retention*5/4 {
		t.Errorf("after changes of six times the retention of %d bytes, Redis has grown by up to %d", retention, most)
	}
	t.Logf("the feed has taken at most %d bytes of Redis, with a retention of %d", most, retention)
	awaitStatus(t, m.gateway, "lapsed", "connect")
	metrics, err := owner.Metrics(t.Context())
	must(t, err)
	behind, _ := harness.Sum(metrics, "shardkeel_consumer_behind", `consumer="postgres"`)
	if lapses, _ := harness.Sum(metrics, "shardkeel_consumer_events_total", `event="lapsed"`); lapses == 0 || behind < 6*retention/900 {
		t.Errorf("the metrics count %v lapses, and %v changes behind", lapses, behind)
	}

	must(t, server.Start(t.Context()))
	m.awaitEqual("a lapse")
}
