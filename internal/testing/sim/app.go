package sim

import (
	"errors"
	"strconv"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// state is the number of an entity's last run.
type state struct {
	Run int `json:"run"`
}

type reply = sk.Reply[input, int]

// kind is an entity type. Each has the same methods.
type kind struct {
	*sk.Type[string, state]
	do         *sk.CommandMethod[string, state, input, int]
	patient    *sk.CommandMethod[string, state, input, int]
	replied    *sk.CommandMethod[string, state, reply, int]
	transacted *sk.CommandMethod[string, state, sk.Transacted, int]
	view       *sk.ViewMethod[string, state, int]
	// ran is nil for a type that emits nothing.
	ran *sk.EventType[int]
}

func declare(name string, options ...sk.TypeOption) *kind {
	t := sk.Entity[string, state](name, append(options, sk.Domain("sim"), sk.Deletable())...)
	k := &kind{Type: t, do: sk.Command[input, int](t, "do", sk.Public), replied: sk.Command[reply, int](t, "replied"), view: sk.View[int](t)}
	k.patient = sk.Command[input, int](t, "patient", sk.Timeout(ownTimeout), ownRetry)
	k.transacted = sk.Command[sk.Transacted, int](t, "transacted")
	if name == nodes {
		k.ran = sk.Event[int](t, "ran")
	}
	return k
}

// The names of the types.
const (
	nodes, relays, sessions, caches = "node", "relay", "session", "cache"

	sessionTTL = 5 * time.Second
)

var (
	kinds = map[string]*kind{
		nodes: declare(nodes, sk.Presence()), relays: declare(relays),
		sessions: declare(sessions, sk.TTL(sessionTTL)), caches: declare(caches, sk.Local(), sk.Persistent()),
	}

	theSingleton  = address{typ: "desk"}
	singleton     = sk.Singleton[state](theSingleton.typ)
	singletonDo   = sk.SingletonCommand[input, int](singleton, "do", sk.Public)
	singletonView = sk.SingletonView[int](singleton)

	thePool = address{typ: "provider"}
	service = sk.Service[struct{}](thePool.typ, sk.Public)
	serve   = sk.Message[input, int](service, "do")
	// servePatiently and each kind's patient command have a policy of their own.
	servePatiently = sk.Message[input, int](service, "patient", sk.Timeout(ownTimeout), ownRetry)
	ownRetry       = sk.Retry{Attempts: ownAttempts, First: 50 * time.Millisecond, Final: []error{errHopeless}}

	theMeter     = address{typ: "meter"}
	meter        = sk.Service[struct{}](theMeter.typ, meterLimits)
	meterLimits  = sk.Throttle{AtOnce: 3, PerSecond: 6, AtOnceByKey: 1, PerSecondByKey: 2}
	serveMetered = sk.Message[input, int](meter, "do", sk.ThrottleKey(func(in input) string { return in.Key }))

	errFailing  = errors.New("the job fails")
	errHopeless = errors.New("the job will always fail")
	errLater    = sk.RetryAfter(deferral)
)

// rejection is the code with which jobs are rejected. Its detail is the number of the state that the handler saw.
const rejection = "refused"

func (p *process) register(app *sk.App) {
	view := func(_ *sk.Turn, s *state) (int, error) { return s.Run, nil }
	do := func(t *sk.Turn, s *state, in input) (int, error) { return p.turn(t, s, new(run), p.world.job(in)) }
	for _, name := range []string{nodes, relays, sessions, caches} {
		k := kinds[name]
		k.view.Handle(app, view)
		k.do.Handle(app, do)
		k.patient.Handle(app, do)
		k.replied.Handle(app, func(t *sk.Turn, s *state, r reply) (int, error) {
			return p.turn(t, s, &run{heard: r}, p.world.job(r.Request).reply)
		})
		k.transacted.Handle(app, func(t *sk.Turn, s *state, outcome sk.Transacted) (int, error) {
			var order *job
			p.world.locked(func() { order = p.world.orderOf(outcome.Request) })
			return p.turn(t, s, &run{outcome: outcome}, order.reply)
		})
	}
	singletonView.Handle(app, view)
	singletonDo.Handle(app, do)
	singleton.Background(app, p.background)
	serve.Handle(app, p.serve)
	servePatiently.Handle(app, p.serve)
	service.Pool(app, sk.PoolConfig{Size: 1}, nil)
	serveMetered.Handle(app, p.serve)
	meter.Pool(app, sk.PoolConfig{Size: 2}, nil)
	p.registerCustomers(app)
}

func (w *world) job(in input) (j *job) {
	w.locked(func() { j = w.jobs[in.Job] })
	return j
}

// turn makes all of a job's changes first, so that a failure has something to discard.
func (p *process) turn(t *sk.Turn, s *state, r *run, j *job) (int, error) {
	r.base, r.at, r.messageID = s.Run, t.Now(), t.MessageID()
	err := p.handle(r, j, func(over bool) error {
		s.Run = r.number
		if k := kinds[j.to.typ]; k != nil && k.ran != nil {
			k.ran.Emit(t, r.number)
		}
		if j.passivates {
			t.Passivate()
		}
		if over && j.via == viaTicks {
			t.CancelTimer(j.name)
		}
		for _, timer := range j.cancels {
			t.CancelTimer(timer.name)
		}
		for _, child := range j.children {
			if err := cause(t, child); err != nil {
				return err
			}
		}
		for _, name := range j.cancelsSends {
			t.CancelSend(name)
		}
		if j.deletes {
			t.Delete()
		}
		return nil
	})
	return r.number, err
}

// cause makes one effect.
func cause(t *sk.Turn, j *job) (err error) {
	from, in, options := kinds[j.parent.to.typ], j.input(), []sk.SendOption{sk.Delay(j.delay)}
	if j.sendName != "" {
		options = append(options, sk.Named(j.sendName))
	}
	command, message := j.methods()
	switch {
	case j.via == viaOrder && j.reply != nil:
		t.Transact(j.partOf.declared(), from.transacted)
	case j.via == viaOrder:
		t.Transact(j.partOf.declared(), nil)
	case j.via == viaAsk:
		_, err = command.Ask(t, j.to.id, in)
	case j.via == viaTimer:
		command.SetTimer(t, j.name, sk.After(j.delay), in)
	case j.via == viaTicks:
		command.SetTimer(t, j.name, sk.Every(j.delay), in)
	case j.via == viaRequest && j.to.isPool():
		message.Request(t, in, from.replied, options...)
	case j.via == viaRequest:
		command.Request(t, j.to.id, in, from.replied, options...)
	case j.to.isPool():
		message.Send(t, in, options...)
	case j.to == theSingleton:
		singletonDo.Send(t, in, options...)
	default:
		command.Send(t, j.to.id, in, options...)
	}
	return err
}

// declared returns a transaction's steps as a handler gives them. They are commands and views.
func (t *transaction) declared() (steps []sk.Step) {
	for _, p := range t.steps {
		if k := kinds[p.at.typ]; p.job != nil {
			steps = append(steps, k.do.Step(p.at.id, p.job.input()))
		} else {
			steps = append(steps, k.view.Step(p.at.id))
		}
	}
	return steps
}

// methods returns the command that runs a job at an entity, and the message that runs it at a pool.
func (j *job) methods() (*sk.CommandMethod[string, state, input, int], *sk.MessageMethod[struct{}, input, int]) {
	switch k := kinds[j.to.typ]; {
	case k != nil && j.patient:
		return k.patient, nil
	case k != nil:
		return k.do, nil
	case j.to == theMeter:
		return nil, serveMetered
	case j.patient:
		return nil, servePatiently
	}
	return nil, serve
}

// serve is the pools' handler. Its work is done as soon as it has succeeded.
func (p *process) serve(d *sk.Delivery, _ *struct{}, in input) (int, error) {
	r := &run{at: time.Now(), messageID: d.MessageID()}
	err := p.handle(r, p.world.job(in), func(bool) error { return nil })
	if err == nil {
		p.world.locked(func() { p.world.tookEffect(r) })
	}
	return r.number, err
}

// handle runs a job. Once its scene is over, every job succeeds.
func (p *process) handle(r *run, j *job, act func(over bool) error) error {
	w := p.world
	w.mu.Lock()
	if p.dead() {
		w.mu.Unlock()
		return errFailing
	}
	r.process, r.pausesBefore = p, p.pauses-p.paused
	w.begin(r, j)
	p.checkJobPaused(r)
	does, nth, over := j.does, len(j.runs), j.scene.over
	w.mu.Unlock()

	trouble := act(over)
	time.Sleep(j.takes)
	w.pass(p.alive, func() bool { return p.paused == 0 })
	var err error
	if trouble == nil && !over {
		err = p.behave(r, does, nth)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	r.returned = true
	if trouble != nil || p.dead() || does != hangs && r.overran() {
		j.troubled++
		if order := j.order(); order != nil {
			order.troubled++
		}
	} else if errors.Is(err, errLater) {
		r.deferred = true
	}
	if trouble != nil || p.dead() {
		return errFailing
	}
	r.succeeded = err == nil
	return err
}

func (p *process) behave(r *run, does behaviour, nth int) error {
	switch {
	case does == rejects, does == wavers && nth%2 == 1, r.balance < -overdraft:
		return sk.Reject(409, rejection, strconv.Itoa(r.base))
	case does == fails, does == stumbles && nth == 1:
		return errFailing
	case does == defers && nth <= ownAttempts, does == waits && r.job.scene.holding.Err() == nil:
		return errLater
	case does == despairs && r.job.patient:
		return errHopeless
	case does == despairs:
		return sk.Final(errFailing)
	case does == panics:
		panic(errFailing)
	case does == hangs:
		<-r.job.scene.holding.Done()
	case does == kills:
		p.world.log.Info("a job ends its worker", "job", r.job.name, "process", p.name)
		p.world.change(func() {
			p.killed = !p.dead()
			p.kill()
		})
	}
	return nil
}

// background is the singleton's function. It takes its time to return.
func (p *process) background(b *sk.Background) error {
	w := p.world
	var own *backgroundRun
	w.locked(func() { own = w.beginBackground(p, b.Token()) })
	<-b.Context().Done()
	time.Sleep(leaseTTL / 10)
	w.locked(func() { delete(w.backgrounds, own) })
	return nil
}
