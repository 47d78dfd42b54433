package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const cliPackage = "github.com/shardkeel/shardkeel/cmd/shardkeel"

// backup times the command line's export and import.
func backup(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("backup", flag.ExitOnError)
	entities := flags.Int("entities", 1_000_000, "how many entities to export and import")
	shards := flags.Int("shards", 256, "their shard count")
	path := flags.String("program", "", "a shardkeel program to measure, in place of building one")
	if err := parseFlags(flags, args); err != nil {
		return err
	} else if *entities < 1 || *shards < 1 {
		return fmt.Errorf("-entities and -shards are at least 1, not %d and %d", *entities, *shards)
	}
	r, err := newRig(ctx)
	if err != nil {
		return err
	}
	defer func() { err = r.close(err) }()
	spec := proc.Spec{Name: "shardkeel", Path: *path, Env: []string{"SHARDKEEL_REDIS_URL=" + r.redisURL}}
	if *path == "" {
		if spec, err = r.build(ctx, spec.Name, cliPackage); err != nil {
			return err
		}
	}
	progress("storing %d entities", *entities)
	if err := seedEntities(ctx, r.redisURL, *entities, *shards); err != nil {
		return err
	}
	file := filepath.Join(r.dir, "export.jsonl")
	for _, step := range [][2]string{{"export", "source"}, {"import", "copy"}} {
		spec.Args, spec.Env = []string{step[0], file}, append(slices.Clip(spec.Env), "SHARDKEEL_CLUSTER_NAME="+step[1])
		if err := r.timeTransfer(ctx, spec, *entities); err != nil {
			return err
		}
	}
	info, err := os.Stat(file)
	if err == nil {
		fmt.Printf("file: %d MiB\n", info.Size()>>20)
	}
	return err
}

func (r *rig) timeTransfer(ctx context.Context, spec proc.Spec, entities int) error {
	began := time.Now()
	p, err := proc.Start(spec)
	if err != nil {
		return err
	}
	r.processes = append(r.processes, p)
	var peak int64
	for ; !p.Exited() && ctx.Err() == nil; pause(ctx, 10*time.Millisecond) {
		resident, _ := p.ResidentBytes() // fails once the process has ended
		peak = max(peak, resident)
	}
	if code, err := p.Wait(ctx); err != nil {
		return err
	} else if code != 0 || !strings.Contains(p.Output(), fmt.Sprintf("entities %d,", entities)) {
		return fmt.Errorf("the %s did not move %d entities: %s", spec.Args[0], entities, p.Tail(5))
	}
	fmt.Printf("%s: %.1f s, peak memory %d MiB\n", spec.Args[0], time.Since(began).Seconds(), peak>>20)
	return nil
}

// export measures what exports of a running cluster cost its callers.
func (t *trial) export(ctx context.Context) error {
	spec, err := t.build(ctx, "shardkeel", cliPackage)
	if err != nil {
		return err
	}
	t.began = time.Now() // The build slowed the calls before.
	holds := make([]time.Duration, 5)
	for i := range holds {
		spec.Args = []string{"export", filepath.Join(t.dir, fmt.Sprint("export-", i))}
		match, err := t.start(ctx, `(?s)commits were held for (\S+)\n.*entities \d+,`, spec)
		if err != nil {
			return err
		}
		if holds[i], err = time.ParseDuration(match[1]); err != nil {
			return err
		}
	}
	t.spread("commits are held", holds, callTarget)
	return t.unnoticed(ctx)
}

// seedEntities makes the cluster "source", with states of about 100 bytes.
func seedEntities(ctx context.Context, url string, entities, shards int) error {
	s, err := redis.Open(url, "source")
	if err != nil {
		return err
	}
	defer s.Close()
	ticket, batch := record.NewID(), map[record.ShardKey][]record.Op{}
	if err := s.BeginImport(ctx, new(record.View), ticket); err != nil {
		return err
	}
	for i := range entities {
		id := fmt.Sprint("user-", i)
		key := s.ShardKey("account", record.ShardOf(id, shards))
		state := fmt.Appendf(nil, `{"name":%q,"email":"%[1]s@example.com","balance":%d,"tags":["new","verified"]}`, id, i)
		batch[key] = append(batch[key], record.Put(record.EntityField(id), record.Entity{Version: ticket + ".1", StateVersion: 1, State: state}.Encode()))
		if i%4096 == 0 || i == entities-1 {
			if err := s.Restore(ctx, ticket, 1, batch); err != nil {
				return err
			}
			clear(batch)
		}
	}
	catalog := map[string]string{}
	record.SetShards(catalog, &record.Space{Prefix: "account", StateVersion: 1}, shards)
	return s.FinishImport(ctx, ticket, catalog, nil)
}
