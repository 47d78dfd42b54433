package membership

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// A report holds for this many intervals, and at least for minReportLife.
const (
	reportLife    = 3
	minReportLife = time.Second
)

// Report tells the cluster, at most once each interval, which members do not
// answer this process's pings, and which Redis Cluster masters do not answer a
// worker, until ctx ends. A gateway reports even when all
// do, because that is how gateways are counted.
func Report(ctx context.Context, w *Watcher, self storage.Report, interval time.Duration, links Links, log *slog.Logger) {
	// Only a retraction is worth repeating when nothing fails.
	standing := false
	// A report must last until the next one arrives, which a late Redis puts off.
	var took time.Duration
	for {
		self.Failing = links.Failing()
		if !self.Gateway {
			cut := w.store.CutMasters()
			if len(cut) > 0 && !slices.Equal(cut, self.Cut) {
				log.Warn("this worker cannot reach some Redis Cluster masters", "masters", cut)
			}
			self.Cut = cut
		}
		if accuses := len(self.Failing)+len(self.Cut) > 0; self.Gateway || accuses || standing {
			began := time.Now()
			err := w.store.Report(ctx, self, max(reportLife*interval, minReportLife)+2*took)
			if err == nil {
				took = time.Since(began)
			}
			standing = accuses || err != nil
			if err != nil {
				log.Debug("a report failed", "error", err)
			}
		}
		if !pause.For(ctx, interval) {
			return
		}
	}
}

// Report replaces an observer's report with one that holds for ttl.
func (w *Watcher) Report(ctx context.Context, r storage.Report, ttl time.Duration) error {
	return w.store.Report(ctx, r, ttl)
}

// Reports returns the reports that still hold.
func (w *Watcher) Reports(ctx context.Context) ([]storage.Report, error) { return w.store.Reports(ctx) }

// Unreachable returns the UIDs of the live members that most other workers, or
// most gateways, cannot reach. They are never more than half of the members:
// beyond that the reporters are the likelier fault.
func Unreachable(live []*record.Member, reports []storage.Report) map[string]bool {
	isLive := map[string]bool{}
	for _, m := range live {
		isLive[m.UID] = true
	}
	byWorkers, byGateways, gateways := map[string]int{}, map[string]int{}, 0
	for _, r := range reports {
		votes := byWorkers
		if r.Gateway {
			votes, gateways = byGateways, gateways+1
		} else if !isLive[r.Observer] {
			continue
		}
		for _, uid := range r.Failing {
			votes[uid]++
		}
	}

	accused := slices.DeleteFunc(slices.Clone(live), func(m *record.Member) bool {
		return 2*byWorkers[m.UID] <= len(live)-1 && 2*byGateways[m.UID] <= gateways
	})
	// The most accused first; among equals those already marked, so the choice holds still.
	weight := func(m *record.Member) int {
		w := 2 * (byWorkers[m.UID] + byGateways[m.UID])
		if m.Unreachable {
			w++
		}
		return w
	}
	slices.SortStableFunc(accused, func(a, b *record.Member) int { return cmp.Compare(weight(b), weight(a)) })
	unreachable := map[string]bool{}
	for _, m := range accused[:min(len(accused), len(live)/2)] {
		unreachable[m.UID] = true
	}
	return unreachable
}
