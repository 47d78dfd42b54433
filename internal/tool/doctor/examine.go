package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/certs"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// maxProbes is how many workers are dialled at once; the others wait their turn.
const maxProbes = 256

// Options say what to examine.
type Options struct {
	config.Client
	// Durability is the workers' setting.
	Durability string
	// Timeout bounds each step: asking the masters, reading the view, and a dial.
	Timeout time.Duration
}

// Examine runs every check, and leaves nothing behind. Its error is one of the settings.
func Examine(ctx context.Context, o Options) (Report, error) {
	log := slog.New(slog.DiscardHandler)
	linkTLS, err := certs.Open(o.LinkFiles(), log)
	if err != nil {
		return Report{}, err
	}
	s, err := redis.OpenWith(o.Client, log)
	if err != nil {
		return Report{}, err
	}
	defer s.Close()

	findings, usable := o.examineRedis(ctx, s)
	if usable {
		findings = append(findings, o.examineCluster(ctx, s, link.Security{TLS: linkTLS, Log: log})...)
	}
	r := Report{Findings: findings}
	r.OK = r.Count(Fail) == 0
	return r, nil
}

// examineRedis also reports whether the view is worth asking for.
func (o Options) examineRedis(ctx context.Context, s *redis.Store) (findings []Finding, usable bool) {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	masters, err := s.Health(ctx, true)
	if errors.Is(err, redis.ErrClusterNode) {
		return []Finding{fail("this is one node of a Redis Cluster", "begin SHARDKEEL_REDIS_URL with redis+cluster://").of("connection", "Redis Cluster")}, false
	}
	if err != nil {
		return []Finding{away(err).of("connection", "Redis Cluster")}, false
	}
	for _, m := range masters {
		if m.Facts["redis_mode"] == "sentinel" {
			return []Finding{fail("this is a Sentinel", "begin SHARDKEEL_REDIS_URL with redis+sentinel://, and add ?master_name=NAME").of("connection", redisAt(m.Address))}, false
		}
		if s.HidesCluster() {
			findings = append(findings, hiddenCluster(o.Durability).of("endpoint", redisAt(m.Address)))
		}
		findings, usable = append(findings, examineMaster(m, o.Durability)...), usable || m.Err == nil
		if m.Err == nil && m.Facts["role"] != "slave" {
			findings = append(findings, writes(s.TryWriteOn(ctx, m)).of("writes", redisAt(m.Address)))
			// Where this script cannot run, the write has said why.
			if denied, _ := s.DeniedOn(ctx, m); denied != "" {
				findings = append(findings, lacks(denied).of("commands", redisAt(m.Address)))
			}
		}
	}
	if !usable {
		return findings, false
	}
	if err := s.CheckCommands(ctx); err != nil {
		problem, fix, _ := strings.Cut(err.Error(), "; ")
		findings = append(findings, fail(problem, fix).of("commands", "Redis user"))
	}
	return findings, true
}

func (o Options) examineCluster(ctx context.Context, s *redis.Store, security link.Security) []Finding {
	subject := "Cluster " + o.ClusterName
	reading, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	v, err := s.Snapshot(reading)
	if other, is := errors.AsType[*record.FormatError](err); is {
		detail := fmt.Sprintf("the stored format is %s, and this program knows only %d", other.Found, record.Format)
		return []Finding{fail(detail, "run a newer version of Shardkeel").of("format", subject)}
	}
	if old, is := errors.AsType[*record.UpgradeError](err); is {
		return []Finding{upgrade(old).of("format", subject)}
	}
	switch {
	case err != nil:
		return []Finding{away(err).of("format", subject)}
	case v.Import != "":
		return []Finding{fail("an import has not finished, so no worker can join", `wait for it, or run "shardkeel import" again with the same file`).of("format", subject)}
	case v.Seq == 0:
		return []Finding{warn("nothing is stored under this name", "start a worker, or check SHARDKEEL_CLUSTER_NAME").of("format", subject)}
	}
	findings := []Finding{ok(fmt.Sprintf("stored format %d", record.Format)).of("format", subject)}

	members := slices.DeleteFunc(slices.Collect(maps.Values(v.Members)), func(m *record.Member) bool { return !m.Live() })
	if len(members) == 0 {
		return append(findings, warn("no worker is running", "start one").of("workers", subject))
	}
	slices.SortFunc(members, func(a, b *record.Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) })
	workers := make([][]Finding, len(members))
	var probes sync.WaitGroup
	slots := make(chan struct{}, maxProbes)
	for i, m := range members {
		slots <- struct{}{}
		probes.Go(func() {
			subject := fmt.Sprintf("Worker %s (%s)", m.Name, m.UID)
			workers[i] = []Finding{o.probe(ctx, security, v.Secret, m).of("link", subject)}
			if workers[i][0].Level != Fail && m.Is(record.Up) {
				workers[i] = append(workers[i], o.commits(ctx, security, v.Secret, m).of("commits", subject))
			}
			<-slots
		})
	}
	probes.Wait()
	return append(findings, slices.Concat(workers...)...)
}

// upgrade only warns, since this version's workers can take such a cluster over.
func upgrade(old *record.UpgradeError) verdict {
	if old.Progress != "" {
		return warn(fmt.Sprintf("it is being converted to stored format %d, with %s shards done", record.Format, old.Progress), "keep a worker of this version running")
	}
	return warn("the stored format is 1, which the first worker of this version converts for good",
		"stop the workers of release 1, export with its shardkeel, and then start this version's programs")
}

func (o Options) probe(ctx context.Context, security link.Security, secret string, m *record.Member) verdict {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	start := time.Now()
	err := link.Probe(ctx, security.To(link.Mode(m.LinkTLS)), secret, m.UID, m.Address)
	switch {
	case errors.Is(err, link.ErrMismatch):
		return fail(fmt.Sprintf("%s: %v", m.Address, err), "give this command and every process SHARDKEEL_LINK_TLS_* settings from one CA, or none")
	case err != nil && !m.Is(record.Up):
		return warn(fmt.Sprintf("%s is %s, and did not answer: %v", m.Address, m.Status, err), "run this again once it has joined or left")
	case err != nil:
		return fail(fmt.Sprintf("%s did not answer: %v", m.Address, err),
			"check that it runs, its SHARDKEEL_LINK_ADDR and SHARDKEEL_ADVERTISE_ADDR, and any firewall on the way")
	case m.Unreachable:
		return warn(m.Address+" answers here, but most workers or gateways cannot reach it", "run this on their machines")
	default:
		return ok(fmt.Sprintf("%s connected in %s; %s, version %s", m.Address, millis(time.Since(start)), m.Status, m.Version))
	}
}
