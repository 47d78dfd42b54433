package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/history"
)

// A fault starts on three workers that serve. It waits for evidence that it
// took effect, and then takes its cause away.
type fault struct {
	name   string
	inject func(*rig)
}

var faults = []fault{
	{"SIGKILL of a worker", killWorker},
	{"SIGKILL of a gateway", killGateway},
	{"SIGSTOP of a worker", freezeWorker},
	{"SIGTERM of a worker", stopWorker},
	{"a worker cut from Redis", cutFromRedis},
	{"a worker cut from gateways", cutFromGateways},
	{"links reset", resetLinks},
	{"a deposed owner that is not told", deposeOwner},
	{"scripts lost", troubleScripts(redistest.DropRequest)},
	{"scripts delayed", troubleScripts(redistest.DelayRequest)},
	{"scripts duplicated", troubleScripts(redistest.Duplicate)},
	{"replies lost", troubleScripts(redistest.DropReply)},
	{"replies delayed", troubleScripts(redistest.DelayReply)},
	{"a commit delayed past a takeover", outliveOwner(redistest.HoldRequest)},
	{"a reply delayed past a takeover", outliveOwner(redistest.HoldReply)},
	{"the manager dies in another's hand-off", func(r *rig) { m := r.manager(); killInHandOff(r, m, r.pick(m)) }},
	{"the manager dies in its own hand-off", func(r *rig) { m := r.manager(); killInHandOff(r, m, m) }},
	{"Redis restarted", restartRedis},
	{"Redis frozen", freezeRedis},
	{"Redis full", fillRedis},
	{"readers behind the trimmed stream", trimStream},
}

func isControl(c redistest.Command) bool { return c.Contains("{control}") }

// isWrite matches a commit that stores a list.
func isWrite(c redistest.Command) bool { return c.IsScript() && c.Has("#fence") }

func writeOf(id string) func(redistest.Command) bool {
	return func(c redistest.Command) bool { return isWrite(c) && c.Has("e:"+id) }
}

// nextWriteOf matches one commit of the id and its resends. It spares later
// ones, since a worker that joins anew may get the same shard back.
func nextWriteOf(id string) func(redistest.Command) bool {
	var stored string // The proxy matches under its lock.
	return func(c redistest.Command) bool {
		at := slices.Index(c, "e:"+id) + 1
		// A load names the field too, but no state follows it.
		if stored == "" && at > 0 && at < len(c) && strings.Contains(c[at], `"values"`) {
			stored = c[at]
		}
		return stored != "" && c.Has(stored)
	}
}

func killWorker(r *rig) {
	w := r.pick()
	uid := w.UID()
	// It dies between a commit and its reply, where most is at stake.
	reply := w.redis.Inject(redistest.Rule{Match: isWrite, Action: redistest.HoldReply, Times: 1})
	reply.Wait()
	r.kill(w)
	reply.Release()
	r.awaitRelieved(uid)
	r.revive(w)
}

func killGateway(r *rig) {
	i, w := r.rand.IntN(len(r.gateways)), r.pick()
	old, id := r.gateway(i), r.idOn(w)
	// The load leaves first, since the port may go to another process.
	r.gateways[i].Store(r.gateway(1 - i))
	held := w.redis.Inject(redistest.Rule{Match: writeOf(id), Action: redistest.HoldReply})
	var op history.Op
	wait := r.background(func() { op, _ = r.append(0, old, id, "") })
	defer wait()
	held.Wait()
	old.Kill()
	if wait(); op.Outcome != history.Unknown {
		r.t.Errorf("honest errors: %v was committed, and its gateway killed before the reply", op)
	}
	held.Release()
	r.startGateway(i)
}

func freezeWorker(r *rig) {
	w := r.pick()
	uid, id := w.UID(), r.idOn(w)
	w.Freeze()
	r.awaitRelieved(uid)
	r.mustAppend(r.gateway(1), id)
	w.Thaw()
	r.awaitRejoin(w, uid)
}

func stopWorker(r *rig) {
	w := r.pick()
	uid := w.UID()
	r.term(w)
	r.awaitRelieved(uid)
	r.revive(w)
}

// cut is a partition that either swallows packets or resets connections.
func (r *rig) cut(p *redistest.Proxy) {
	if r.rand.IntN(2) == 0 {
		p.BlackHole()
	} else {
		p.Refuse()
	}
}

func cutFromRedis(r *rig) {
	w := r.pick()
	uid, id := w.UID(), r.idOn(w)
	r.cut(w.redis)
	r.awaitRelieved(uid)
	r.mustAppend(r.gateway(1), id)
	w.redis.Heal()
	r.awaitRejoin(w, uid)
}

// cutFromGateways leaves a worker its Redis, so that only reports can tell.
// Its peers use the same link, and are cut off too.
func cutFromGateways(r *rig) {
	w := r.pick()
	id := r.idOn(w)
	r.cut(w.link)
	harness.Eventually(r.t, w.Name+" to be unreachable and relieved", func(ctx context.Context) error {
		members, err := r.gateway(1).Members(ctx)
		uid := w.UID()
		relieved := func(m admin.Member) bool { return m.UID == uid && m.Status == "up" && !m.Reachable && m.Shards == 0 }
		if err == nil && !slices.ContainsFunc(members, relieved) {
			return fmt.Errorf("the members are %+v", members)
		}
		return err
	})
	r.mustAppend(r.gateway(1), id)
	w.link.Heal()
}

// resetLinks loses replies between a worker and the gateways.
func resetLinks(r *rig) {
	w, since := r.pick(), r.history.Now()
	r.await("a reset link to leave an outcome unknown", func() bool {
		reply := w.redis.Inject(redistest.Rule{Match: isWrite, Action: redistest.HoldReply, Times: 1})
		defer reply.Release()
		reply.Wait()
		w.link.Cut()
		return r.tally(since)[history.Unknown] > 0
	})
}

// deposeOwner keeps a worker and the first gateway from hearing that the worker
// is down. Two workers then serve one id, and only the fence stands between them.
func deposeOwner(r *rig) {
	w, stale, current := r.pick(), r.gateway(0), r.gateway(1)
	uid, id := w.UID(), r.idOn(w)
	r.mustAppend(stale, id)
	stale.redis.BlackHole()
	control := w.redis.Inject(redistest.Rule{Match: isControl, Action: redistest.HoldRequest})
	w.redis.Cut() // A read of the stream is already waiting in Redis.
	r.awaitRelieved(uid)
	r.mustAppend(current, id)
	r.read(0, stale, id)
	r.append(0, stale, id, "")
	r.mustRead(current, id)
	control.Release()
	stale.redis.Heal()
	r.awaitRejoin(w, uid)
}

// troubleScripts acts on each worker's next commits, and on the heartbeats,
// acquisitions and changes to the view of a hand-off.
func troubleScripts(action redistest.Action) func(*rig) {
	return func(r *rig) {
		kinds := []func(redistest.Command) bool{
			isWrite,
			func(c redistest.Command) bool { return c.IsScript() && c.Has(logKey) },
			func(c redistest.Command) bool { return c.IsScript() && isControl(c) && !c.Has(logKey) },
			func(c redistest.Command) bool { return c.IsScript() && !isControl(c) && !c.Contains("e:") },
		}
		injected := make([][]*redistest.Fault, len(kinds))
		for _, w := range r.workers {
			for kind, match := range kinds {
				delay := time.Duration(20+r.rand.IntN(150)) * time.Millisecond
				f := w.redis.Inject(redistest.Rule{Match: match, Action: action, Delay: delay, Times: 2})
				defer f.Release()
				injected[kind] = append(injected[kind], f)
			}
		}
		uid := r.pick().UID()
		r.gateway(1).Drain(uid)
		r.awaitRelieved(uid)
		for kind, all := range injected {
			r.await(fmt.Sprint("the fault to meet a script of kind ", kind), func() bool {
				return slices.ContainsFunc(all, func(f *redistest.Fault) bool { return f.Hits() > 0 })
			})
		}
		r.resume(uid)
	}
}

// outliveOwner holds a commit, or its reply, until the next owner has written.
func outliveOwner(action redistest.Action) func(*rig) {
	return func(r *rig) {
		w := r.pick()
		uid, id := w.UID(), r.idOn(w)
		held := w.redis.Inject(redistest.Rule{Match: nextWriteOf(id), Action: action})
		defer r.background(func() { r.append(0, r.gateway(1), id, "") })()
		held.Wait()
		r.gateway(1).Down(uid)
		r.awaitRelieved(uid)
		r.mustAppend(r.gateway(1), id)
		held.Release()
		r.awaitRejoin(w, uid)
		r.mustRead(r.gateway(1), id)
	}
}

// background makes a call that has to wait for the test to go on.
func (r *rig) background(call func()) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	return func() { <-done }
}

// killInHandOff kills the manager when the giver has stopped a shard and not yet passed it on.
func killInHandOff(r *rig, manager, giver *worker) {
	managerUID, giverUID := manager.UID(), giver.UID()
	passing := giver.redis.Inject(redistest.Rule{Action: redistest.HoldRequest, Match: func(c redistest.Command) bool {
		return c.IsScript() && c.Contains("shard/list/") && !c.Contains("lock/")
	}})
	r.gateway(1).Drain(giverUID)
	passing.Wait()
	r.kill(manager)
	if view := fmt.Sprint(r.Redis.MustDo("HVALS", viewKey)); !strings.Contains(view, giverUID+">") {
		r.t.Errorf("the manager died in no hand-off of %s: %s", giverUID, view)
	}
	r.manager()
	passing.Release()
	r.awaitRelieved(managerUID)
	r.awaitRelieved(giverUID)
	r.resume(giverUID)
	r.revive(manager)
}

// wantNoWrite is the evidence that Redis takes none.
func (r *rig) wantNoWrite(g *gateway) {
	r.t.Helper()
	if op, resp := r.append(0, g, "refused", ""); op.Outcome == history.OK {
		r.t.Errorf("no answer before its commit: got %v from a Redis that takes no write", resp)
	}
}

func restartRedis(r *rig) {
	r.Redis.Kill()
	r.wantNoWrite(r.gateway(0))
	r.Redis.Restart()
}

// freezeRedis outlasts a lease and a commit's time-out, so Redis wakes to commits and their resends.
func freezeRedis(r *rig) {
	r.Redis.Freeze()
	r.wantNoWrite(r.gateway(1))
	r.Redis.Thaw()
}

func (r *rig) fill() (free func()) {
	r.t.Helper()
	r.Redis.MustDo("CONFIG", "SET", "maxmemory", 1)
	if _, err := r.Redis.Do("SET", "spare", 1); err == nil || !strings.Contains(err.Error(), "OOM") {
		r.t.Fatalf("Redis is not full: a write gives %v", err)
	}
	return func() { r.Redis.MustDo("CONFIG", "SET", "maxmemory", 0) }
}

func fillRedis(r *rig) {
	free := r.fill()
	r.wantNoWrite(r.gateway(0))
	free()
}

// trimStream removes changes that a gateway and a worker have yet to read.
func trimStream(r *rig) {
	giver := r.manager()
	uid := giver.UID()
	var holds, reloads []*redistest.Fault
	for _, p := range []*redistest.Proxy{r.gateway(0).redis, r.pick(giver).redis} {
		holds = append(holds, p.Inject(redistest.Rule{Action: redistest.HoldRequest, Match: func(c redistest.Command) bool { return c.Is("xread") }}))
		reloads = append(reloads, p.Inject(redistest.Rule{Match: func(c redistest.Command) bool { return c.Is("hgetall") && c.Has(viewKey) }}))
	}
	for _, hold := range holds {
		hold.Wait()
	}
	r.gateway(1).Drain(uid)
	r.awaitRelieved(uid)
	// With one entry left the chain is broken; with none, only the heads differ.
	r.Redis.MustDo("XTRIM", logKey, "MAXLEN", r.rand.IntN(2))
	for i := range holds {
		holds[i].Release()
		reloads[i].Wait()
		reloads[i].Release()
	}
	r.resume(uid)
}
