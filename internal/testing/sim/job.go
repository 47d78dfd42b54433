package sim

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// address is an entity, the singleton or a pool.
type address struct{ typ, id string }

func (a address) String() string { return a.typ + "/" + a.id }

func (a address) isPool() bool { return a == thePool || a == theMeter }

func typeOf(shard record.ShardKey) string {
	prefix, _, _ := strings.Cut(shard.Name(), ":")
	return prefix
}

// via is a way in which a job reaches its handler.
type via struct {
	name string
	// once is the guarantee that a second effect breaks.
	once Guarantee
	// sent says that the job is a message that its parent's commit stores, and timed that it is a timer.
	sent, timed bool
}

var (
	viaCall    = via{name: "call", once: OneWriter}
	viaKey     = via{name: "keyed call", once: KeyedOnce}
	viaAsk     = via{name: "ask", once: KeyedOnce}
	viaAsync   = via{name: "async command", once: SendOnce}
	viaRouter  = via{name: "routed call", once: AtMostOnce}
	viaSend    = via{name: "send", once: SendOnce, sent: true}
	viaRequest = via{name: "request", once: SendOnce, sent: true}
	viaReply   = via{name: "reply", once: OneReply}
	viaTimer   = via{name: "timer", once: TimerOnce, timed: true}
	viaStep    = via{name: "step", once: KeyedOnce}
	// viaRemoval is a step that deletes, and viaOrder the message that carries a handler's transaction. Neither has a handler.
	viaRemoval = via{name: "deleting step", once: KeyedOnce}
	viaOrder   = via{name: "order", once: SendOnce, sent: true}
	viaTicks   = via{name: "repeating timer", once: TimerOnce, timed: true}
)

// behaviour is how a job's handler ends, once it has changed the state and made its effects.
type behaviour int

const (
	succeeds behaviour = iota
	rejects
	// wavers rejects on every second run, from the first.
	wavers
	// stumbles fails on its first run.
	stumbles
	fails
	panics
	// despairs fails with an error that is final.
	despairs
	// defers asks to run again later, as often as it has attempts or more. waits does so until its scene lets go.
	defers
	waits
	// hangs ignores its context until its scene lets go.
	hangs
	// kills ends its worker's process.
	kills
)

// job is one piece of work. Its handler looks it up by the name in its input.
type job struct {
	name  string
	scene *scene
	to    address
	via   via
	does  behaviour
	// delay comes before a send or a tick, and takes is the handler's own time.
	delay, takes time.Duration
	padding      int
	// children are its effects, and cancels the timers that it cancels.
	parent            *job
	children, cancels []*job
	// reply is the turn that a request's answer makes.
	reply *job
	// cyclic says that it is its own descendant, and so takes effect many times.
	cyclic              bool
	passivates, deletes bool
	// patient says that its handler has a time-out and retries of its own.
	patient bool
	// sendName is what its sender calls it, and cancelsSends has the names that its turn cancels after making its effects.
	sendName     string
	cancelsSends []string
	// behind is an earlier send of its pair, which waits.
	behind *job
	// key is its key for the meter's limits.
	key string
	// amount is what it adds to its entity's balance.
	amount int
	// partOf is the transaction of which it is a step, or the order.
	partOf *transaction

	// The rest is what has become of it.

	// owed says that it has been accepted, and has yet to end in one way or another.
	owed bool
	// stored is when it was accepted, and due when it may first run.
	stored, due time.Time
	// runs has all of its handler's, and troubled counts those that a fault has failed.
	runs     []*run
	troubled int
	// effects counts the runs that took effect, the last of which is effect.
	effects int
	effect  *run
	// messageIDs has those of its effects if it repeats, and otherwise the one of all its runs.
	messageIDs map[string]bool
	// barred is set once something has been said or done after which it must not take effect.
	barred *bar
	// withdrawn says that someone has asked to cancel it or give it up.
	withdrawn bool
	// fired says that an operator has asked to run it early, and retried that one retries whatever letter it has.
	fired, retried bool
	// cancelled says that its sender's cancel has committed, and stopped why it may not even run from now on.
	cancelled bool
	stopped   string
	// message is the send as it was last stored, and tenure the fence's token when it first was.
	message *record.Message
	tenure  string
	// resumes is the end of the last pause that is stored for it.
	resumes time.Time
	letters map[string]*record.Message // by field
	// deaths counts the letters that it has ever had.
	deaths int
	// began and ended are the ticks at which it was first called and first acknowledged, or zero.
	began, ended int
}

type bar struct {
	guarantee Guarantee
	after     string
}

func (j *job) String() string { return fmt.Sprintf("the %s %s to %v", j.via.name, j.name, j.to) }

func (j *job) repeats() bool { return j.cyclic || j.via == viaTicks }

func (j *job) attempts() int {
	if j.patient {
		return ownAttempts
	}
	return attempts
}

// tries counts the runs that may have done something, and so may count as attempts.
func (j *job) tries() (n int) {
	for _, r := range j.runs {
		if !r.deferred {
			n++
		}
	}
	return n
}

// order returns the message that carries a step's transaction, to which its runs and failures count too, or nil.
func (j *job) order() *job {
	if j.via != viaStep {
		return nil
	}
	return j.partOf.order
}

// blame fails the run, unless a rollback has released the job's scene from the guarantees.
func (j *job) blame(g Guarantee, format string, args ...any) {
	j.scene.blame(g, "%v %s", j, fmt.Sprintf(format, args...))
}

// bar says that the job has not taken effect, and never may.
func (j *job) bar(g Guarantee, after string) {
	if j.effects > 0 {
		j.blame(g, "has taken effect, although %s", after)
	}
	j.barred, j.owed = cmp.Or(j.barred, &bar{g, after}), false
	if j.via == viaOrder {
		j.partOf.refuse(g, after)
	}
}

// then adds an effect to a job, and returns that.
func (j *job) then(v via, to address, traits ...trait) *job {
	child := j.scene.job(v, to, traits...)
	child.parent, j.children = j, append(j.children, child)
	if v == viaRequest {
		child.reply = j.scene.job(viaReply, j.to)
		child.reply.parent = child
	}
	return child
}

type trait func(*job)

func does(b behaviour) trait      { return func(j *job) { j.does = b } }
func after(d time.Duration) trait { return func(j *job) { j.delay = d } }
func takes(d time.Duration) trait { return func(j *job) { j.takes = d } }
func padded(bytes int) trait      { return func(j *job) { j.padding = bytes } }
func named(name string) trait     { return func(j *job) { j.sendName = name } }
func keyed(key string) trait      { return func(j *job) { j.key = key } }
func partOf(t *transaction) trait { return func(j *job) { j.partOf = t } }
func patient(j *job)              { j.patient = true }

// input is a job as its handler gets it.
type input struct {
	Job     string `json:"job"`
	Padding string `json:"padding,omitempty"`
	Key     string `json:"key,omitempty"`
}

func (j *job) input() input { return input{j.name, strings.Repeat("x", j.padding), j.key} }

// run is one run of a job's handler. As an entity's state, it is the one that made that state.
type run struct {
	number int
	job    *job
	// base is the number of the state that it began from, or zero for an absent entity.
	base int
	// balance is the sum of its job's amount and those of all before it.
	balance   int
	at        time.Time
	messageID string
	// pausesBefore is its process's count as it began, less any pause that was in force.
	process      *process
	pausesBefore int
	// returned says that the handler has, and deferred that it asked in time to run again later.
	returned, deferred bool
	// heard is the answer if the job is the reply to a request, and outcome if to an order.
	heard   reply
	outcome sk.Transacted
	// succeeded says that the handler returned no error, and committed that the store has had its state.
	succeeded, committed bool
	// until is the ledger's clock at which another state replaced it, or zero.
	until int
}

// overran reports whether a run's time is up.
func (r *run) overran() bool {
	if r.job.patient {
		return time.Since(r.at) >= ownTimeout
	}
	return time.Since(r.at) >= callTimeout
}
