package shard

import (
	"cmp"
	"log/slog"
	"maps"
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
	// maxDown is how many stay listed. Beyond it the oldest go at once: a new manager
	// starts their time anew, so workers that keep crashing would pile up records.
	maxDown = 128
	// handOffSlack is added to a member's own bound before its hand-offs are forced.
	handOffSlack = time.Second
)

// decision is one change for the manager to write, and its line in the log.
type decision struct {
	change        record.ViewChange
	what, subject string
	level         slog.Level
	// forLoad counts the shards that it moves for load.
	forLoad int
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

	// hosts, by prefix, are those of the view's roster, with the members in relieved.
	hosts    map[string][]placement.Host
	roster   uint64
	relieved []string
	// known has what was found in each space, so that one which has not changed is not walked again.
	known map[string]*findings

	loads
}

// findings are about one value of a space.
type findings struct {
	space *record.Space
	// moving lists the shards that are being handed off.
	moving []int
	// placed says that a plan for the present hosts had no moves, and balanced that a balancing one had none.
	placed, balanced bool
}

func (a *agenda) findings(space *record.Space) *findings {
	f := a.known[space.Prefix]
	if f == nil || f.space != space {
		f = &findings{space: space}
		for i := range space.Shards {
			if space.Shards[i].Moving {
				f.moving = append(f.moving, i)
			}
		}
		a.known[space.Prefix] = f
	}
	return f
}

// listHosts brings the hosts up to date. When they change, every space must be planned again.
func (a *agenda) listHosts(v *membership.View) {
	var relieved []string
	for uid := range a.unreachable {
		if m := v.Members[uid]; m.Live() && a.stance(m) == placement.Relieved {
			relieved = append(relieved, uid)
		}
	}
	slices.Sort(relieved)
	if a.hosts != nil && a.roster == v.Roster && slices.Equal(relieved, a.relieved) {
		return
	}
	a.hosts, a.roster, a.relieved = hostsByPrefix(v, a.stance, ""), v.Roster, relieved
	clear(a.known)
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

func newAgenda(settings ManagerSettings) *agenda {
	return &agenda{settings: settings, known: map[string]*findings{}}
}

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
	a.listHosts(v)
	maps.DeleteFunc(a.known, func(prefix string, _ *findings) bool { return v.Spaces[prefix] == nil })
	for prefix, space := range v.Spaces {
		if placement.VersionsDiffer(placement.Space{Hosts: a.hosts[prefix]}) {
			extend(a.mixed, mixed, prefix)
		}
		for _, i := range a.findings(space).moving {
			assigned := space.Shards[i]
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
	surplus := a.surplusDown()
	for uid, m := range v.Members {
		to := m.Standing
		to.Unreachable = unreachable[uid]
		switch {
		case !m.Live():
			if a.down[uid] >= keepDownLeases*m.Lease || surplus[uid] {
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

// surplusDown returns the down members beyond maxDown.
func (a *agenda) surplusDown() map[string]bool {
	surplus := map[string]bool{}
	newestFirst := slices.SortedFunc(maps.Keys(a.down), func(x, y string) int { return cmp.Compare(a.down[x], a.down[y]) })
	for _, uid := range newestFirst[min(maxDown, len(newestFirst)):] {
		surplus[uid] = true
	}
	return surplus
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

// moves plans the sharded spaces in which something may be left to do.
func (a *agenda) moves(v *membership.View, balancing bool) []*decision {
	a.listHosts(v)
	var out assignments
	var shards []placement.Shard
	plan, relieving := a.planner(v), a.relieving(v)
	if relieving {
		plan = func(s placement.Space, _ placement.Limits) []placement.Move { return a.planAroundCuts(v, s) }
	}
	for prefix, space := range v.Spaces {
		if space.Shape != record.Sharded {
			continue
		}
		limits := a.limits(prefix, balancing)
		f, balances := a.findings(space), limits.Balances(placement.Space{Hosts: a.hosts[prefix]})
		var moves []placement.Move
		if relieving || !f.placed || balances && !f.balanced {
			whole := a.whole(space, shards)
			shards = whole.Shards
			moves = plan(whole, limits)
			f.placed = len(moves) == 0 && !relieving
			f.balanced = f.placed && balances
		}
		a.assign(v, f, moves, &out)
	}
	return out
}

func (a *agenda) limits(prefix string, balancing bool) placement.Limits {
	lasted, mixed := a.mixed[prefix]
	return placement.Limits{Balance: balancing, Rate: a.settings.RebalanceRate, Mixed: mixed && lasted >= a.settings.RebalanceVersionWait}
}

// whole is a space as the planner sees it. Its shards go into buffer, if that has room.
func (a *agenda) whole(space *record.Space, buffer []placement.Shard) placement.Space {
	shards := slices.Grow(buffer[:0], len(space.Shards))
	for _, s := range space.Shards {
		shards = append(shards, placement.Shard{Owner: s.Owner, Moving: s.Moving, Next: s.Next})
	}
	a.markHung(space.Prefix, shards)
	return placement.Space{Name: space.Prefix, Hosts: a.hosts[space.Prefix], Shards: shards, StateVersion: space.StateVersion}
}

// assignments packs those of many spaces into few changes.
type assignments []*decision

// open returns the change that takes the next one.
func (out *assignments) open(prefix string) *record.ViewChange {
	if n := len(*out); n == 0 || (*out)[n-1].change.Len() >= maxChange {
		*out = append(*out, &decision{what: "assigned shards", subject: prefix, level: slog.LevelDebug})
	}
	return &(*out)[len(*out)-1].change
}

// assign turns a space's moves into changes, and completes the hand-offs of
// stuck members for them. Taking a shard away is safe at any moment.
func (a *agenda) assign(v *membership.View, f *findings, moves []placement.Move, out *assignments) {
	space, next := f.space, make(map[int]record.Assignment, len(moves))
	for _, i := range f.moving {
		if s := space.Shards[i]; v.Members[s.Owner].Live() && a.stuck(v.Members[s.Owner]) {
			next[i] = s.PassedTo(s.Next)
		}
	}
	takers := map[string]bool{}
	for _, move := range moves {
		switch s := space.Shards[move.Shard]; {
		case !v.Members[s.Owner].Live(), move.To != s.Owner && a.cannotCommit(v, s.Owner, space.Prefix, move.Shard):
			next[move.Shard] = s.PassedTo(move.To)
		case move.To == s.Owner:
			next[move.Shard] = record.Assignment{Epoch: s.Epoch, Owner: s.Owner}
		default:
			next[move.Shard] = record.Assignment{Epoch: s.Epoch, Owner: s.Owner, Moving: true, Next: move.To}
		}
		takers[move.To] = true
	}
	stateVersion := space.StateVersion
	for uid := range takers {
		if to := v.Members[uid]; to != nil {
			stateVersion = max(stateVersion, to.Hosted(space.Prefix).StateVersion)
		}
	}

	raised := false
	for shard, to := range next {
		c := out.open(space.Prefix)
		if stateVersion > space.StateVersion && !raised {
			raised = true
			c.RaiseStateVersion(space, stateVersion)
		}
		c.Assign(space, shard, to)
		if raised && c.Len() >= maxChange {
			return // the rest must not apply without the raise, and is planned again after it
		}
	}
}
