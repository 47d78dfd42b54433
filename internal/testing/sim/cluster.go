package sim

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/node/client"
	"github.com/shardkeel/shardkeel/internal/node/worker"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/shard"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/link"
)

const (
	workers, gateways = 3, 2

	callTimeout = 2 * time.Second
	leaseTTL    = 3 * time.Second
	attempts    = 3
	// A patient job's handler has ownTimeout and ownAttempts instead.
	ownTimeout  = 3 * callTimeout
	ownAttempts = 5
	// deferral is the pause that a handler asks for with RetryAfter.
	deferral = 1500 * time.Millisecond
	// keyTTL outlasts the storm, so that a scene can repeat a call until it is answered.
	keyTTL = 2 * time.Minute
)

// limits are the settings that differ from seed to seed.
type limits struct {
	Shards, Backlog, Window, Mailbox, Entities int
	Retention                                  int64
	Idle                                       time.Duration
	// By is what balancing goes by. Its period and floor are so small that the scenes' few calls move shards.
	By string
}

func drawLimits(r *rand.Rand) limits {
	return limits{
		Shards: oneOf(r, 1, 2, 4), Backlog: oneOf(r, 4, 8, 16), Window: oneOf(r, 16, 32, 128, 2048), Mailbox: oneOf(r, 2, 16, 1024),
		Entities: oneOf(r, 8, 1000), Idle: oneOf(r, time.Millisecond, time.Second, time.Minute), Retention: oneOf[int64](r, 4<<10, 64<<10, 256<<20),
		By: oneOf(r, config.RebalanceByLoad, config.RebalanceByCount),
	}
}

// cluster is the processes.
type cluster struct {
	// slots has the latest process of each worker, and processes all that there have been, by name.
	slots     [workers]*process
	processes map[string]*process
	version   int
	// code is that of the last deploy. settled says that every worker which starts from now on has it.
	code    int
	settled bool
}

func newCluster() cluster { return cluster{processes: map[string]*process{}} }

// process is one life of a worker, or a gateway. Its name is its address.
//
// Go cannot end or freeze a goroutine. So a process that has crashed goes on to its
// own end with no way out, and a paused one is held at each request, frame and handler.
type process struct {
	world *world
	name  string
	// alive ends with a crash, and running also with a request to stop.
	alive, running context.Context
	kill, stop     context.CancelFunc

	worker *worker.Worker
	// code is a worker's place in codes.
	code int
	// silent says that its machine went with it, so its links were not reset. killed says that a job ended it.
	silent, killed bool
	// marked has the messages that it has run, or was about to, as suspects. It is false once a run that ended has removed the mark.
	marked map[string]bool
	// pauses counts all so far. The others count the faults in force: cutOff
	// from the store, deaf to the view and to the answers to its heartbeats, and its commits unheard of.
	pauses, paused, cutOff, deaf, unheard int
}

func (w *world) newProcess(role string) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &process{world: w, name: fmt.Sprint(role, len(w.processes)), marked: map[string]bool{}}
	p.alive, p.kill = context.WithCancel(w.life)
	p.running, p.stop = context.WithCancel(p.alive)
	w.processes[p.name] = p
	return p
}

func (p *process) dead() bool { return p.alive.Err() != nil }

// gateway is a client, which also reports on the workers.
type gateway struct {
	*process
	*client.Client
}

func (w *world) boot() {
	w.setDeadline(patience)
	for range gateways {
		w.startGateway()
	}
	for slot := range workers {
		w.running.Go(func() { w.supervise(slot) })
	}
	w.awaitBalance()
}

func (w *world) startGateway() {
	settings, err := config.LoadClient(config.Env{})
	if err != nil {
		panic(err) // the defaults are valid
	}
	p := w.newProcess("gateway")
	g := &gateway{p, client.New(
		client.Spec{Settings: settings, Log: w.log.With("process", p.name)},
		client.Deps{Storage: p.connect(), Network: p.network(), PingEvery: link.PingEvery},
	)}
	w.clients = append(w.clients, g)
	w.running.Go(func() {
		p.ended(g.Serve(p.running, func(ctx, _ context.Context) error {
			g.ReportAsGateway(ctx)
			return nil
		}))
	})
}

func (p *process) ended(err error) {
	p.world.locked(func() {
		if err != nil && !p.dead() {
			p.world.fail(Progress, "%s has failed: %v", p.name, err)
		}
	})
	p.kill()
}

// supervise starts a worker anew whenever it has ended.
func (w *world) supervise(slot int) {
	for {
		p := w.newProcess("worker")
		app := w.newApp(p, slot)
		w.running.Go(func() { p.ended(app.Run(p.running)) })
		<-p.alive.Done()
		if !w.sleep(w.roll(100*time.Millisecond, 2*time.Second)) {
			return
		}
	}
}

// assembly is an option that gives the SDK an Assembly.
type assembly struct {
	sk.Config
	worker.Assembly
}

func (w *world) newApp(p *process, slot int) *sk.App {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.slots[slot], p.code = p, w.drawCode()
	l := w.limits
	app := sk.NewApp(assembly{sk.Config{
		Logger: slog.New(moveCounter{w.log.Handler(), w}).With("process", p.name), NodeName: p.name, WorkerVersion: fmt.Sprintf("1.%d.0", w.version),
		CallTimeout: callTimeout, HeartbeatInterval: 500 * time.Millisecond, LeaseTTL: leaseTTL, RebalanceVersionWait: 5 * time.Second,
		IdempotencyTTL: keyTTL, DeliveryAttempts: attempts, DeliveryRetryInterval: 200 * time.Millisecond,
		Shards: l.Shards, MaxBacklog: l.Backlog, MailboxSize: l.Mailbox, MaxActiveEntities: l.Entities, EntityMaxIdle: l.Idle, FeedRetention: l.Retention,
		RebalanceBy: l.By, RebalanceLoadInterval: 500 * time.Millisecond, RebalanceLoadFloor: 2,
	}, worker.Assembly{Env: config.Env{}, Worker: p.newWorker}})
	p.register(app)
	p.registerAccounts(app)
	p.registerWorkflows(app)
	p.registerConsumers(app, slot)
	return app
}

// moveCounter is a worker's log, from which it counts the moves for load.
type moveCounter struct {
	slog.Handler
	world *world
}

func (c moveCounter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return moveCounter{c.Handler.WithAttrs(attrs), c.world}
}

func (c moveCounter) Handle(ctx context.Context, r slog.Record) error {
	for a := range r.Attrs {
		if a.Key == "change" && a.Value.String() == shard.MovedForLoad {
			c.world.locked(func() { c.world.result.Counts["manager "+shard.MovedForLoad]++ })
		}
	}
	return c.Handler.Handle(ctx, r)
}

func (p *process) newWorker(_ context.Context, spec worker.Spec) (*worker.Worker, error) {
	w := p.world
	spec.Window = w.limits.Window
	made, err := worker.New(spec, worker.Deps{
		Storage: p.connect(), Network: p.network(), Cadence: worker.UsualCadence(), FakeClock: true,
		Rand:   func() uint64 { return uint64(w.roll(0, time.Hour)) },
		Broken: func(err error) { w.locked(func() { w.fail(MachineInvariants, "in %s: %v", p.name, err) }) },
	})
	w.locked(func() { p.worker = made })
	if err == nil {
		w.running.Go(func() { p.watchPauses(made.Watcher()) })
	}
	return made, err
}

// awaitBalance waits until every worker is up, and the view has stood still for a while.
func (w *world) awaitBalance() {
	var seq uint64
	since := time.Now()
	w.await(w.life, Progress, func() string {
		v := w.clients[0].Watcher().View()
		if v == nil || slices.ContainsFunc(w.slots[:], func(p *process) bool { return p == nil || p.dead() || p.worker == nil || !p.worker.IsUp() }) {
			return "some worker is not up"
		}
		for _, space := range v.Spaces {
			for i := 0; !space.Shape.IsLocal() && i < len(space.Shards); i++ {
				if !v.Members[v.Assignment(space, i).Owner].Is(record.Up) {
					return fmt.Sprintf("shard %d of %s has no owner", i, space.Prefix)
				}
			}
		}
		if v.Seq != seq {
			seq, since = v.Seq, time.Now()
		}
		if time.Since(since) < 2*time.Second {
			return "the view keeps changing"
		}
		return ""
	})
}
