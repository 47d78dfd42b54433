package worker

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardkeel/shardkeel/internal/membership"
	"github.com/shardkeel/shardkeel/internal/shard"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

// goodbyeTimeout is how long a worker waits for its callers to read its last frame.
const goodbyeTimeout = time.Second

var errJoining = call.Resendf("the entity's worker is still joining; try again shortly")

// incarnation is a worker's life under one UID.
type incarnation struct {
	*Worker
	uid  string
	log  *slog.Logger
	host *shard.Host
	// joined says that there is a host. The links are admitted before that.
	joined atomic.Bool

	endReign            context.CancelFunc
	reigns, backgrounds sync.WaitGroup
}

// incarnate joins under a new UID, and serves until ctx ends and it has left,
// or until it is down, which it returns as membership.ErrDown.
func (w *Worker) incarnate(ctx, background context.Context) error {
	at, found := w.awaitEndpoint(ctx)
	if !found {
		return nil
	}
	in := &incarnation{Worker: w, uid: record.NewID()}
	in.log = w.log.With("uid", in.uid)
	terms, err := membership.Join(ctx, w.watcher, membership.Applicant{
		UID: in.uid, Profile: w.profile(at), Shards: w.shards, Services: w.spec.Services,
		Admit: func(secret string) {
			w.server.Admit(link.Incarnation{UID: in.uid, Secret: secret, Mode: at.Mode, Target: in})
		},
	})
	if err != nil {
		in.sayGoodbye(background)
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	w.shards = terms.Shards
	for prefix, r := range w.regions {
		r.Joined(terms.Shards[prefix], terms.Generations[prefix])
	}
	in.host = shard.NewHost(in.uid, w.types, terms, shard.HostOptions{
		Store: w.deps.Storage, Watcher: w.watcher, Committer: w.committer, Runtime: w.runtime, Log: in.log,
	})

	// life goes on through the drain, so the lease is renewed until the end.
	life, end := context.WithCancelCause(background)
	var loops sync.WaitGroup
	in.joined.Store(true)
	in.start(life, end, &loops)
	var reign context.Context
	reign, in.endReign = context.WithCancel(life)
	defer in.endReign()
	in.standForSingletons(reign, background)
	w.dispatchers.Control(&loops, func() { in.followAddress(life, at.Address) })
	w.dispatchers.Control(&loops, func() { w.registry.Publish(life, in.uid, at.Address) })
	select {
	case <-life.Done():
	case <-ctx.Done():
		in.leave(life)
	}
	w.member.Store(nil)
	end(nil)
	if ctx.Err() != nil {
		w.deps.Storage.Close() // ends the commands that wait for an absent Redis
	}
	loops.Wait()
	in.reigns.Wait()
	w.predecessor = in.uid
	in.sayGoodbye(background)

	if cause := context.Cause(life); ctx.Err() == nil {
		if errors.Is(cause, membership.ErrDown) {
			in.log.Warn("this member is down; dropping its shards and joining anew")
		}
		return cause
	}
	return nil
}

func (in *incarnation) start(life context.Context, end context.CancelCauseFunc, loops *sync.WaitGroup) {
	cfg := in.cfg
	if cfg.SimulateRemote {
		in.Receptionist().SetSelf(in.uid, nil)
	} else {
		in.Receptionist().SetSelf(in.uid, in)
	}
	in.Caller().SetLocal(in.host)
	in.lastHost.Store(in.host)
	in.member.Store(&in.uid)
	in.dispatchers.Control(loops, func() { in.host.Run(life) })
	in.dispatchers.Control(loops, func() { in.stayUp(life) })
	in.dispatchers.Control(loops, func() { in.subscribe(life) })
	in.dispatchers.Control(loops, func() {
		end(membership.Heartbeat(life, in.watcher, in.uid, cfg.HeartbeatInterval, in.Links(), in.log))
	})
	in.dispatchers.Control(loops, func() {
		membership.Report(life, in.watcher, storage.Report{Observer: in.uid}, cfg.UnhealthyReportInterval, others{in.Links(), in.uid}, in.log)
	})
	load := in.loadSettings()
	if load.Every > 0 {
		in.dispatchers.Control(loops, func() { in.host.ReportLoad(life, load) })
	}
	in.dispatchers.Control(loops, func() {
		shard.Manage(life, in.watcher, in.uid, shard.ManagerSettings{
			RebalanceInterval: cfg.RebalanceInterval, RebalanceRetryInterval: cfg.RebalanceRetryInterval,
			RebalanceVersionWait: cfg.RebalanceVersionWait, RebalanceRate: cfg.RebalanceRate,
			PersistRetryInterval: cfg.PersistRetryInterval, PersistRetryCount: cfg.PersistRetryCount,
			Load: load, MovedForLoad: in.Telemetry().MovedForLoad,
			ReviewEvery: in.deps.Cadence.Review,
			Linked:      in.Links().Usable,
			Lane: func(prefix string, shard int) string {
				return in.deps.Storage.Lane(in.deps.Storage.ShardKey(prefix, shard))
			},
		}, in.log)
	})
}

// Serve takes the calls that reach an incarnation, and passes each to its part.
func (in *incarnation) Serve(env *call.Envelope, reply func(call.Reply)) {
	switch env.Kind {
	case call.Ask, call.Tell:
		in.registry.Serve(env, reply)
	case call.Stats:
		body, _ := json.Marshal(in.figures(&env.Request)) // plain data
		reply(call.Reply{Body: body})
	default:
		in.heat.countRequest(env.Prefix, &env.Request)
		if !in.joined.Load() {
			reply(call.Reply{Err: errJoining})
		} else if region := in.regions[env.Prefix]; region != nil {
			region.Serve(env, reply)
		} else {
			in.host.Serve(env, reply)
		}
	}
}

// stayUp takes the member from joining to up, and again should Redis go back in
// time. A drain is the process's, so it passes from one incarnation to the next.
func (in *incarnation) stayUp(life context.Context) {
	joining := func(v *membership.View) bool {
		joining, heir := v.Members[in.uid].Is(record.Joining), in.uid
		if joining {
			heir = in.predecessor
		}
		if m := v.Members[heir]; m != nil {
			in.drained = m.Drained
		}
		return joining
	}
	for in.watcher.Await(life, joining) != nil {
		// Whoever sees the member up then finds its routees too.
		in.registry.AwaitPublished(life, in.uid)
		err := in.watcher.Amend(life, in.uid, func(s *record.Standing) {
			if s.Status == record.Joining {
				s.Status, s.Drained = record.Up, s.Drained || in.drained
			}
		})
		if err != nil { // life has ended
			return
		}
		if in.isUp(in.watcher.View()) {
			in.log.Info("member up", "name", in.cfg.NodeName, "version", in.cfg.WorkerVersion)
		}
	}
}

// leave stops in this order: take no new shards or messages; hand off the
// shards and singletons, and meanwhile wait for the tasks and close the pools; stop
// the local regions, which any of those may call; close the routers and finish
// this process's own calls; remove its marks on suspects; end the links; end the membership. Each step
// has a share of the drain timeout, so one that hangs leaves time for the rest.
func (in *incarnation) leave(life context.Context) {
	in.log.Info("member leaving")
	in.member.Store(nil)
	began, whole := time.Now(), in.cfg.DrainTimeout
	step := func(percent time.Duration, do func(context.Context)) {
		ctx, cancel := context.WithDeadline(life, began.Add(whole*percent/100))
		defer cancel()
		do(ctx)
	}
	// told says whether Redis has the status. If it does not, nobody will move a
	// shard, and the lease ends the membership as well as another try would.
	told := false
	setStatus := func(to record.Status) func(context.Context) {
		return func(ctx context.Context) {
			err := in.watcher.Amend(ctx, in.uid, func(s *record.Standing) { s.Status = to })
			told = err == nil
			if !told && life.Err() == nil {
				in.log.Warn("could not tell the cluster of this member's status", "status", to, "error", err)
			}
		}
	}
	step(25, setStatus(record.Leaving))
	var patience time.Duration
	if told {
		patience = whole / 4
	}
	step(85, func(ctx context.Context) {
		var handOff sync.WaitGroup
		handOff.Go(func() {
			in.host.Leave(ctx, patience)
			in.abdicate(ctx)
		})
		step(25, in.tasks.wait)
		in.registry.Close(ctx)
		in.tasks.wait(ctx)
		handOff.Wait()
		in.drainLocalRegions(ctx)
	})
	step(90, in.StopCalling)
	if told {
		step(93, in.suspects.Retire)
	}
	step(95, in.sayGoodbye)
	if told {
		step(100, setStatus(record.Down))
	}
}

func (in *incarnation) sayGoodbye(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, goodbyeTimeout)
	defer cancel()
	in.server.Dismiss(ctx)
}

// others is a worker's links, less the one to itself.
type others struct {
	membership.Links
	self string
}

func (o others) Failing() []string {
	return slices.DeleteFunc(o.Links.Failing(), func(uid string) bool { return uid == o.self })
}
