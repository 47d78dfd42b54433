package redis

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

var (
	//go:embed beat.lua
	beatSource string
	//go:embed report.lua
	reportSource string

	beatScript   = redis.NewScript(beatSource)
	reportScript = redis.NewScript(reportSource)
)

const livenessTimeout = time.Second

// Beat renews a member's lease. It returns the members whose last heartbeat is
// at least late ago, each with the time of that heartbeat on Redis's clock.
func (s *Store) Beat(ctx context.Context, uid string, late time.Duration) (map[string]int64, error) {
	r := runPaced(ctx, via(s).paces.of("beat"), livenessTimeout, via(s).control, beatScript,
		scriptCall{[]string{s.keys.beats()}, []any{uid, max(late.Milliseconds(), 1)}})
	if take[int64](&r) == 0 && r.err == nil {
		return nil, storage.ErrNoLease
	}
	silent := map[string]int64{}
	for r.more() {
		other := take[string](&r)
		silent[other] = take[int64](&r)
	}
	if r.err != nil {
		return nil, fmt.Errorf("renew the lease: %w", r.err)
	}
	return silent, nil
}

// Report replaces an observer's report with one that holds for ttl.
func (s *Store) Report(ctx context.Context, report storage.Report, ttl time.Duration) error {
	_, err := s.runReport(ctx, report.Observer, string(record.Line(report)), ttl)
	return err
}

// Reports returns the reports that still hold.
func (s *Store) Reports(ctx context.Context) ([]storage.Report, error) {
	return s.runReport(ctx, "", "", 0)
}

func (s *Store) runReport(ctx context.Context, observer, report string, ttl time.Duration) ([]storage.Report, error) {
	r := runPaced(ctx, via(s).paces.of("report"), livenessTimeout, via(s).control, reportScript,
		scriptCall{[]string{s.keys.reports()}, []any{observer, report, ttl.Milliseconds()}})
	var reports []storage.Report
	for r.more() {
		report := storage.Report{Observer: take[string](&r)}
		// A report that cannot be read accuses nobody, and expires.
		if json.Unmarshal([]byte(take[string](&r)), &report) == nil {
			reports = append(reports, report)
		}
	}
	if r.err != nil {
		return nil, fmt.Errorf("exchange reports: %w", r.err)
	}
	return reports, nil
}
