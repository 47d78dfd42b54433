package shard

import (
	"log/slog"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/shard/placement"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	// keepDownLeases is for how many of its leases a down member stays listed.
	keepDownLeases = 12
	// handOffSlack is added to a member's own bound before its hand-offs are forced.
	handOffSlack = time.Second
)

// decision is one change for the manager to write, and its line in the log.
type decision struct {
	change        record.ViewChange
	what, subject string
	level         slog.Level
}

// agenda makes the manager's decisions from views and the passing of time. It
// has no client and reads no clock.
type agenda struct {
	settings ManagerSettings

	lastTick time.Time
	// How long each condition has lasted, not counting time without Redis.
	unreachable, down map[string]time.Duration // by UID
	mixed             map[string]time.Duration // by prefix: its hosts' versions differ
	handOffs          map[string]progress      // by UID
	cuts              map[cut]time.Duration
}

// progress is the shards that a member has yet to hand off, and for how long it
// has completed none.
type progress struct {
	moving  map[handOff]bool
	stalled time.Duration
}

type handOff struct {
	prefix string
	shard  int
	epoch  uint64
}

func (p progress) completedSince(before progress) bool {
	for h := range before.moving {
		if !p.moving[h] {
			return true
		}
	}
	return false
}

func newAgenda(settings ManagerSettings) *agenda { return &agenda{settings: settings} }

// tick advances the durations. It is called only when Redis has just answered.
func (a *agenda) tick(now time.Time, v *membership.View) {
	step := min(now.Sub(a.lastTick), 2*a.settings.ReviewEvery)
	a.lastTick = now
	extend := func(from, to map[string]time.Duration, key string) {
		if lasted, known := from[key]; known {
			to[key] = lasted + step
		} else {
			to[key] = 0
		}
	}

	unreachable, down := map[string]time.Duration{}, map[string]time.Duration{}
	for uid, m := range v.Members {
		if !m.Live() {
			extend(a.down, down, uid)
		} else if m.Unreachable {
			extend(a.unreachable, unreachable, uid)
		}
	}
	a.unreachable, a.down = unreachable, down

	mixed, handOffs := map[string]time.Duration{}, map[string]progress{}
	hosts := hostsByPrefix(v, a.stance, "")
	for prefix, space := range v.Spaces {
		if placement.VersionsDiffer(placement.Space{Hosts: hosts[prefix]}) {
			extend(a.mixed, mixed, prefix)
		}
		for i, assigned := range space.Shards {
			if !assigned.Moving {
				continue
			}
			if _, known := handOffs[assigned.Owner]; !known {
				handOffs[assigned.Owner] = progress{moving: map[handOff]bool{}}
			}
			handOffs[assigned.Owner].moving[handOff{prefix, i, assigned.Epoch}] = true
		}
	}
	for uid, p := range handOffs {
		if before, known := a.handOffs[uid]; known && !p.completedSince(before) {
			handOffs[uid] = progress{p.moving, before.stalled + step}
		}
	}
	a.mixed, a.handOffs = mixed, handOffs
}

// standings marks members unreachable or back, and removes old records.
func (a *agenda) standings(v *membership.View, reports []storage.Report) []*decision {
	var decisions []*decision
	add := func(what string, m *record.Member, level slog.Level) *record.ViewChange {
		d := &decision{what: what, subject: m.Name + " " + m.UID, level: level}
		decisions = append(decisions, d)
		return &d.change
	}
	unreachable := membership.Unreachable(v.Live(), reports)
	// Those that are back go first, and alone, or more than half could be marked at once.
	returning := slices.ContainsFunc(v.Live(), func(m *record.Member) bool { return m.Unreachable && !unreachable[m.UID] })
	for uid, m := range v.Members {
		to := m.Standing
		to.Unreachable = unreachable[uid]
		switch {
		case !m.Live():
			if a.down[uid] >= keepDownLeases*m.Lease {
				add("removed a member's record", m, slog.LevelDebug).Remove(v.View, m)
			}
		case to.Unreachable && !m.Unreachable && !returning:
			add("a member is unreachable", m, slog.LevelWarn).SetStanding(m, to)
		case !to.Unreachable && m.Unreachable:
			add("a member is reachable again", m, slog.LevelInfo).SetStanding(m, to)
		}
	}
	return decisions
}

// overdue reports whether time alone has made some move due.
func (a *agenda) overdue(v *membership.View) bool {
	for _, m := range v.Members {
		if m.Live() && (a.stuck(m) || a.stance(m) == placement.Relieved) {
			return true
		}
	}
	return a.relieving(v)
}

// stuck reports whether a member has let its hand-offs stand for longer than one can take.
func (a *agenda) stuck(m *record.Member) bool {
	return a.handOffs[m.UID].stalled > m.HandOff+handOffSlack
}

func (a *agenda) stance(m *record.Member) placement.Stance { return stance(m, a.unreachable[m.UID]) }

// moves plans every sharded space.
func (a *agenda) moves(v *membership.View, balancing bool) []*decision {
	var decisions []*decision
	hosts := hostsByPrefix(v, a.stance, "")
	var shards []placement.Shard
	plan := placement.Plan
	if a.relieving(v) {
		plan = func(s placement.Space, _ placement.Limits) []placement.Move { return a.planAroundCuts(v, s) }
	}
	for prefix, space := range v.Spaces {
		if space.Shape != record.Sharded {
			continue
		}
		shards = shards[:0]
		for _, s := range space.Shards {
			shards = append(shards, placement.Shard{Owner: s.Owner, Moving: s.Moving, Next: s.Next})
		}
		lasted, mixed := a.mixed[prefix]
		moves := plan(
			placement.Space{Name: prefix, Hosts: hosts[prefix], Shards: shards, StateVersion: space.StateVersion},
			placement.Limits{Balance: balancing, Rate: a.settings.RebalanceRate, Mixed: mixed && lasted >= a.settings.RebalanceVersionWait},
		)
		decisions = append(decisions, a.assign(v, space, moves)...)
	}
	return decisions
}

// assign turns a space's moves into changes, and completes the hand-offs of
// stuck members for them. Taking a shard away is safe at any moment.
func (a *agenda) assign(v *membership.View, space *record.Space, moves []placement.Move) []*decision {
	next := map[int]record.Assignment{}
	for i, s := range space.Shards {
		if s.Moving && v.Members[s.Owner].Live() && a.stuck(v.Members[s.Owner]) {
			next[i] = s.PassedTo(s.Next)
		}
	}
	stateVersion := space.StateVersion
	for _, move := range moves {
		switch s := space.Shards[move.Shard]; {
		case !v.Members[s.Owner].Live(), move.To != s.Owner && a.cannotCommit(v, s.Owner, space.Prefix, move.Shard):
			next[move.Shard] = s.PassedTo(move.To)
		case move.To == s.Owner:
			next[move.Shard] = record.Assignment{Epoch: s.Epoch, Owner: s.Owner}
		default:
			next[move.Shard] = record.Assignment{Epoch: s.Epoch, Owner: s.Owner, Moving: true, Next: move.To}
		}
		if to := v.Members[move.To]; to != nil {
			stateVersion = max(stateVersion, to.Hosted(space.Prefix).StateVersion)
		}
	}

	var decisions []*decision
	for shard, to := range next {
		if len(decisions) == 0 || decisions[len(decisions)-1].change.Len() >= maxBatch {
			decisions = append(decisions, &decision{what: "assigned shards", subject: space.Prefix, level: slog.LevelDebug})
		}
		decisions[len(decisions)-1].change.Assign(space, shard, to)
	}
	if stateVersion > space.StateVersion {
		decisions[0].change.RaiseStateVersion(space, stateVersion)
	}
	return decisions
}
