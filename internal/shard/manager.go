package shard

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/singleton"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	managerLock = "shard-manager"
	// ReviewEvery is the usual value of ManagerSettings.ReviewEvery.
	ReviewEvery = 250 * time.Millisecond
	// awaitVerdict is how long balancing waits for the reports on a member that
	// the manager cannot call, and a new manager for the reports of load.
	awaitVerdict = 5 * time.Second
)

// ManagerSettings are the settings of the same names, and a look at the links.
type ManagerSettings struct {
	RebalanceInterval, RebalanceRetryInterval, RebalanceVersionWait time.Duration
	RebalanceRate                                                   float64
	PersistRetryInterval                                            time.Duration
	PersistRetryCount                                               int
	Load                                                            LoadSettings
	// MovedForLoad is told of the shards that have been moved for load.
	MovedForLoad func(shards int)
	// ReviewEvery is how often the manager reads the reports on members.
	ReviewEvery time.Duration
	// Linked reports whether this process can call a member.
	Linked func(uid string) bool
	// Lane names the Redis Cluster master that has a shard.
	Lane func(prefix string, shard int) string
}

// Manage stands for the office of shard manager on behalf of a member, and
// does its work while it has it, until ctx ends. Calls flow without a manager.
func Manage(ctx context.Context, w *membership.Watcher, uid string, settings ManagerSettings, log *slog.Logger) {
	singleton.Run(ctx, w, managerLock, uid, nil, log, func(ctx context.Context, lock record.Lock) error {
		m := manager{watcher: w, lock: lock, settings: settings, log: log, agenda: newAgenda(settings), began: time.Now()}
		return m.run(ctx)
	})
}

// manager feeds an agenda with views and time, and writes what it decides.
type manager struct {
	watcher  *membership.Watcher
	lock     record.Lock
	settings ManagerSettings
	log      *slog.Logger
	agenda   *agenda
	began    time.Time
	unlinked map[string]time.Time // since when, by UID
}

func (m *manager) run(ctx context.Context) error {
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reports := make(chan []storage.Report)
	reading.Go(func() { m.readReports(ctx, reports) })
	balance := time.NewTicker(m.settings.RebalanceInterval)
	defer balance.Stop()
	// A round whose moves failed is held again after the retry interval.
	var retry <-chan time.Time
	retryBalancing := false
	var planned *membership.View
	for balancing, due := false, true; ; {
		v := m.watcher.View()
		if !singleton.Stands(v, managerLock, m.lock) {
			return nil
		}
		// The view may have changed during a review, when nothing waited for that.
		if due || v != planned {
			planned = v
			applied, err := m.write(ctx, m.agenda.moves(v, balancing && !m.inDoubt(v) && !m.awaitsLoads(v)))
			if err != nil {
				return err
			}
			if !applied {
				retry, retryBalancing = time.After(m.settings.RebalanceRetryInterval), retryBalancing || balancing
			}
		}
		balancing, due = false, true
		select {
		case <-ctx.Done():
			return nil
		case <-v.Outdated:
		case <-retry:
			balancing, retryBalancing = retryBalancing, false
		case <-balance.C:
			balancing = true
		case read := <-reports:
			due = false
			if err := m.review(ctx, read); err != nil {
				return err
			}
		}
	}
}

// inDoubt reports whether some member may be about to be found unreachable.
// Balancing then waits, so a worker with a wrong address gets no shard that
// another is serving.
func (m *manager) inDoubt(v *membership.View) (doubt bool) {
	unlinked := map[string]time.Time{}
	for uid, member := range v.Members {
		if member.Live() && !member.Unreachable && uid != m.lock.Holder && !m.settings.Linked(uid) {
			unlinked[uid] = cmp.Or(m.unlinked[uid], time.Now())
			doubt = doubt || time.Since(unlinked[uid]) < awaitVerdict
		}
	}
	m.unlinked = unlinked
	return doubt
}

func (m *manager) awaitsLoads(v *membership.View) bool {
	return time.Since(m.began) < awaitVerdict && m.agenda.awaitsLoads(v)
}

// readReports runs beside the manager, so that no move waits for a slow read.
func (m *manager) readReports(ctx context.Context, to chan<- []storage.Report) {
	for again := true; again; again = pause.For(ctx, m.settings.ReviewEvery) {
		reports, err := m.watcher.Reports(ctx)
		if err != nil {
			m.log.Debug("reading the reports failed", "error", err)
			continue
		}
		select {
		case to <- reports:
		case <-ctx.Done():
		}
	}
}

// review acts on what changes with time and not with the view.
func (m *manager) review(ctx context.Context, reports []storage.Report) error {
	v := m.watcher.View()
	now := time.Now()
	m.agenda.hearCuts(now, v, reports)
	m.agenda.tick(now, v)
	if _, err := m.write(ctx, m.agenda.standings(v, reports)); err != nil {
		return err
	}
	if v = m.watcher.View(); m.agenda.hearLoads(now, v, reports) && !m.inDoubt(v) {
		if _, err := m.write(ctx, m.agenda.shed(v)); err != nil {
			return err
		}
	}
	if v = m.watcher.View(); !m.agenda.overdue(v) {
		return nil
	}
	_, err := m.write(ctx, m.agenda.moves(v, false))
	return err
}

// write makes the decided changes, and reports whether all were applied. One
// that conflicts was decided on an old view, and is decided again. An error
// says that the retries are spent.
func (m *manager) write(ctx context.Context, decisions []*decision) (bool, error) {
	all := true
	for i, d := range decisions {
		d.change.UnderLock(managerLock, m.lock)
		// They were all decided on one view, so only the last waits for the next.
		apply := m.watcher.Send
		if i == len(decisions)-1 {
			apply = m.watcher.Apply
		}
		applied, err := apply(ctx, &d.change)
		for retries := 0; err != nil; retries++ {
			if retries == m.settings.PersistRetryCount {
				return false, fmt.Errorf("write the shard manager's decisions, with %d retries: %w", retries, err)
			}
			if !pause.For(ctx, m.settings.PersistRetryInterval) {
				return false, nil
			}
			applied, err = apply(ctx, &d.change)
		}
		all = all && applied
		if applied {
			m.log.Log(ctx, d.level, "the shard manager changed the cluster", "change", d.what, "subject", d.subject, "records", d.change.Len())
		}
		if applied && d.forLoad > 0 {
			m.settings.MovedForLoad(d.forLoad)
		}
	}
	return all, nil
}
