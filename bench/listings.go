package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
	"github.com/shardkeel/shardkeel/tests/harness/sse"
)

const (
	sentByRedis = "total_net_output_bytes"
	heapShards  = 256
)

// listings measures whether reading much costs more, for each part, than reading little.
func listings(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("listings", flag.ExitOnError)
	size := flags.Int("size", 100_000, "how many items the large listings have; the small ones have a tenth")
	if err := parseFlags(flags, args); err != nil {
		return err
	} else if *size < 10 {
		return fmt.Errorf("-size is at least 10, not %d", *size)
	}
	s := &stage{name: "listings", http: &http.Client{Timeout: patience}}
	if s.rig, err = newRig(ctx); err != nil {
		return err
	}
	defer func() { err = s.close(err) }()
	s.store = goredis.NewClient(&goredis.Options{Addr: strings.TrimPrefix(s.redisURL, "redis://")})
	defer s.store.Close()
	if err := s.listHeaps(ctx, *size); err != nil {
		return err
	}
	if err := s.importLines(ctx); err != nil {
		return err
	}
	if err := s.resume(ctx); err != nil {
		return err
	}
	var rows [][]string
	for _, f := range s.figures {
		rows = append(rows, []string{f.what, f.measured, f.target, map[bool]string{true: "yes", false: "no"}[f.met]})
	}
	fmt.Printf("%s\n\n%s", machine(), markdown([]string{"case", "measured", "target", "met"}, rows))
	return nil
}

// An item returns the id of the entity that holds the nth of a heap, and what stores it.
type item func(n int) (id string, ops []record.Op)

const longAgo = 1_700_000_000_000

func letters(senders, perMilli int) item {
	return func(n int) (string, []record.Op) {
		m := record.Message{ID: record.NewID(), From: fmt.Sprint("user-", n%senders), To: record.Address{Type: "mail", ID: "out"}, Method: "send", Died: longAgo + int64(n/perMilli)}
		return m.From, m.Store()
	}
}

func dueSends(senders int) item {
	return func(n int) (string, []record.Op) {
		m := record.Message{ID: record.NewID(), From: fmt.Sprint("user-", n%senders), To: record.Address{Type: "mail", ID: "out"}, Method: "send", Due: longAgo}
		return m.From, m.Store()
	}
}

func states(bytes int) item {
	value := record.Entity{Version: "a.1", StateVersion: 1, State: []byte(`"` + strings.Repeat("x", bytes) + `"`)}.Encode()
	return func(n int) (string, []record.Op) {
		id := fmt.Sprint("user-", n)
		return id, []record.Op{record.Put(record.EntityField(id), value)}
	}
}

// storeHeap empties Redis, and makes the default cluster of a type with no host.
func (s *stage) storeHeap(ctx context.Context, count int, nth item) error {
	store, err := redis.Open(s.redisURL, "shardkeel")
	if err != nil {
		return err
	}
	defer store.Close()
	ticket, batch := record.NewID(), map[record.ShardKey][]record.Op{}
	err = errors.Join(s.store.FlushAll(ctx).Err(), store.BeginImport(ctx, new(record.View), ticket))
	for n := 0; n < count && err == nil; n++ {
		id, ops := nth(n)
		key := store.ShardKey("account", record.ShardOf(id, heapShards))
		batch[key] = append(batch[key], ops...)
		if n%4096 == 0 || n == count-1 {
			err = store.Restore(ctx, ticket, 1, batch)
			clear(batch)
		}
	}
	if err != nil {
		return err
	}
	catalog := map[string]string{"type/account": `{"name":"account","prefix":"account"}`}
	record.SetShards(catalog, &record.Space{Prefix: "account", StateVersion: 1}, heapShards)
	return store.FinishImport(ctx, ticket, catalog, nil)
}

func (s *stage) listHeaps(ctx context.Context, size int) error {
	for _, c := range []struct {
		title, path string
		nth         item
	}{
		{"dead letters over 256 shards", "dead-letters?", letters(size, 1)},
		{"dead letters in one shard", "dead-letters?", letters(1, 1)},
		{"dead letters of one millisecond", "dead-letters?", letters(size, size)},
		{"dead letters of one shard and millisecond", "dead-letters?", letters(1, size)},
		{"waiting messages over 256 shards", "messages?", dueSends(size)},
		{"waiting messages of one shard and millisecond", "messages?", dueSends(1)},
		{"ids", "types/account/entities?", states(100)},
		{"ids with a prefix", "types/account/entities?prefix=user-&", states(100)},
	} {
		var sent [2]float64
		for i, count := range []int{size / 10, size} {
			if err := s.storeHeap(ctx, count, c.nth); err != nil {
				return err
			}
			bytes, err := s.listAll(ctx, c.path, count)
			if err != nil {
				return fmt.Errorf("list %s: %w", c.title, err)
			}
			sent[i] = float64(bytes) / (1 << 20)
		}
		s.note(fmt.Sprintf("Redis sends for %d and %d %s", size/10, size, c.title),
			fmt.Sprintf("%.1f and %.1f MiB: %.1f times", sent[0], sent[1], sent[1]/sent[0]), "under 15 times", sent[1] < 15*sent[0])
	}
	return nil
}

// listAll follows a listing's cursor on a new gateway, and returns the bytes that Redis sent for it.
func (s *stage) listAll(ctx context.Context, path string, want int) (int64, error) {
	spec, err := s.build(ctx, "the gateway", proc.GatewayPackage)
	if err != nil {
		return 0, err
	}
	gateway, err := proc.StartGateway(ctx, spec)
	if err != nil {
		return 0, err
	}
	defer gateway.Kill()
	base := gateway.AdminURL + "/v1/cluster/"
	if err := await(ctx, func(ctx context.Context) error { return s.call(ctx, http.MethodGet, base+"types", "", &struct{}{}) }); err != nil {
		return 0, err
	}
	return s.sentDuring(ctx, func() error {
		got := 0
		for url := base + path + "limit=1000"; ; {
			var page struct {
				Letters  []struct{} `json:"dead_letters"`
				Messages []struct{}
				IDs      []string
				Cursor   string
			}
			if err := s.call(ctx, http.MethodGet, url, "", &page); err != nil {
				return err
			}
			got += len(page.Letters) + len(page.Messages) + len(page.IDs)
			if page.Cursor == "" {
				break
			}
			url = base + path + "limit=1000&cursor=" + page.Cursor
		}
		if got != want {
			return fmt.Errorf("%d of %d came", got, want)
		}
		return nil
	})
}

func (s *stage) sentDuring(ctx context.Context, do func() error) (int64, error) {
	before, err := s.info(ctx, sentByRedis)
	if err == nil {
		err = do()
	}
	if err != nil {
		return 0, err
	}
	after, err := s.info(ctx, sentByRedis)
	return after - before, err
}

// importLines exports and imports the same bytes in short lines and in long ones.
func (s *stage) importLines(ctx context.Context) error {
	const total, short, long = 60 << 20, 30 << 10, 30 << 20
	spec, err := s.build(ctx, "shardkeel", cliPackage)
	if err != nil {
		return err
	}
	run := func(cluster string, args ...string) (cpu time.Duration, output string, _ error) {
		cmd := exec.CommandContext(ctx, spec.Path, args...)
		cmd.Env = append([]string{"SHARDKEEL_CLUSTER_NAME=" + cluster}, spec.Env...)
		said, err := cmd.CombinedOutput()
		if cmd.ProcessState != nil {
			cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		}
		return cpu, string(said), err
	}
	cpu := map[string][]time.Duration{}
	for _, line := range []int{short, long} {
		if err := s.storeHeap(ctx, total/line, states(line)); err != nil {
			return err
		}
		for _, step := range [][2]string{{"export", "shardkeel"}, {"import", "copy"}} {
			took, said, err := run(step[1], step[0], filepath.Join(s.dir, fmt.Sprint("export-", line)))
			if err != nil {
				return fmt.Errorf("%s: %w: %s", step[0], err, said)
			}
			cpu[step[0]] = append(cpu[step[0]], took)
		}
	}
	for _, step := range []string{"export", "import"} {
		took := cpu[step]
		s.note("CPU to "+step+" 60 MiB in lines of 30 KiB and of 30 MiB", fmt.Sprintf("%.2f and %.2f s", took[0].Seconds(), took[1].Seconds()), "under twice", took[1] < 2*took[0])
	}

	endless := filepath.Join(s.dir, "endless")
	if err := errors.Join(os.WriteFile(endless, nil, 0o600), os.Truncate(endless, 1<<30)); err != nil {
		return err
	}
	took, said, _ := run("endless", "import", endless)
	if !strings.Contains(said, "line 1: it is longer") {
		return fmt.Errorf("the import of an endless line said: %s", said)
	}
	s.note("CPU to refuse a line of 1 GiB", fmt.Sprintf("%.2f s", took.Seconds()), "under 2 s", took < 2*time.Second)
	return nil
}

// resume has a viewer come back behind many events, of which every so many are large.
func (s *stage) resume(ctx context.Context) error {
	const large = 60 << 10
	for _, c := range []struct {
		title  string
		events int
		size   func(n int) int
	}{
		{"of 60 KiB", 500, func(int) int { return large }},
		{"in runs of 16 small and 16 large", 1000, func(n int) int { return n / 16 % 2 * large }},
	} {
		if err := s.openRooms(ctx); err != nil {
			return err
		}
		if err := s.fill(ctx, 1, 0); err != nil {
			return err
		}
		cursor, _, err := readEvents(ctx, s.roomURL(0), "", "view", 1)
		for n := 0; n < c.events && err == nil; n++ {
			err = s.call(ctx, http.MethodPost, s.roomURL(0)+"/say", fmt.Sprintf(`{"n":%d,"at":"2030-01-01T00:00:00Z","text":%q}`, n, strings.Repeat("x", c.size(n))), &struct{}{})
		}
		if err != nil {
			return err
		}
		var bytes int64
		sent, err := s.sentDuring(ctx, func() (err error) {
			_, bytes, err = readEvents(ctx, s.roomURL(0), cursor, "said", c.events)
			return err
		})
		if err != nil {
			return err
		}
		s.note(fmt.Sprintf("Redis sends for a viewer behind %d MiB of events %s", bytes>>20, c.title),
			fmt.Sprintf("%d MiB: %.1f times", sent>>20, float64(sent)/float64(bytes)), "under 3 times", sent < 3*bytes)
	}
	return nil
}

// readEvents reads count events of one name, and returns the last id and the bytes of their data.
func readEvents(ctx context.Context, url, after, name string, count int) (last string, bytes int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := sse.Watch(ctx, url+"/_events", after, func(e sse.Event) {
		if e.Name == name {
			last, bytes, count = e.ID, bytes+int64(len(e.Data)), count-1
		}
		if count == 0 {
			cancel()
		}
	})
	if count > 0 {
		return "", 0, errors.Join(fmt.Errorf("%d events did not come", count), err)
	}
	return last, bytes, nil
}
