package shardkeel

import "github.com/shardkeel/shardkeel/internal/entity/dispatch"

// A Dispatcher chooses where handlers run: it is a limit on how many run at once
// in a worker, with a bounded queue for the rest. A call that finds the queue
// full fails with status 429. A handler that waits for a call made with its own
// context does not count meanwhile.
//
// The zero Dispatcher is the shared default. Any is an option of [Entity].
type Dispatcher struct{ spec dispatch.Spec }

// The standard dispatchers keep kinds of work from holding each other up.
// [Config.DispatcherSizes] changes their concurrency.
var (
	// DefaultDispatcher is for short handlers, and serves those that choose no other.
	DefaultDispatcher = Dispatcher{}
	// IngestDispatcher is for validating input.
	IngestDispatcher = Dispatcher{dispatch.Spec{Name: dispatch.Ingest}}
	// StorageDispatcher is for blocking database work.
	StorageDispatcher = Dispatcher{dispatch.Spec{Name: dispatch.Storage}}
	// BrokerDispatcher is for consumers of message brokers.
	BrokerDispatcher = Dispatcher{dispatch.Spec{Name: dispatch.Broker}}
	// TargetDispatcher is for scheduling work on targets.
	TargetDispatcher = Dispatcher{dispatch.Spec{Name: dispatch.Target}}
	// CPUDispatcher is for computation, and runs one handler for each core.
	CPUDispatcher = Dispatcher{dispatch.Spec{Name: dispatch.CPU}}
	// JobsDispatcher is for long work that can be resumed.
	JobsDispatcher = Dispatcher{dispatch.Spec{Name: dispatch.Jobs}}

	// PinnedDispatcher gives an entity type, or each routee of a pool, an OS thread
	// of its own, which runs one handler at a time. While a handler waits there for
	// a call, the type's other entities take their turns on other threads.
	PinnedDispatcher = Dispatcher{dispatch.Spec{Pinned: true}}
)

// NewDispatcher declares a dispatcher that runs up to concurrency handlers at
// once, and queues up to queue entities or routees. All that choose it in a
// worker share it. The name matches [a-z][a-z0-9_-]{0,63} and is not a standard
// one. Mistakes are reported where it is first used.
func NewDispatcher(name string, concurrency, queue int) Dispatcher {
	spec := dispatch.Spec{Name: name, Concurrency: concurrency, Queue: queue}
	if concurrency == 0 && queue == 0 {
		// With no sizes it would pass for a standard one.
		spec.Queue = -1
	}
	return Dispatcher{spec}
}

func (d Dispatcher) applyToType(t *typeDecl) { t.dispatcher = d }
