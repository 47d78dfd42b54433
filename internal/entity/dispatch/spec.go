package dispatch

import (
	"fmt"
	"slices"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// The names of the standard dispatchers.
const (
	Default = "default"
	Control = "control"
	Ingest  = "ingest"
	Storage = "storage"
	Broker  = "broker"
	Target  = "target"
	CPU     = "cpu"
	Jobs    = "jobs"
)

const (
	standardQueue = 4096
	maxQueue      = 1_000_000
	// The Go runtime ends a process that reaches 10,000 threads.
	maxPinned = 4096
)

// Spec chooses a dispatcher. A standard one is given by its Name alone, and the
// zero Spec is the default one. A pinned one needs no other field.
type Spec struct {
	Name               string
	Concurrency, Queue int
	Pinned             bool
}

// standard sizes by the cores those whose handlers may compute, and the others by
// what they wait for. The caps keep the sum inside the default budget on any machine.
func standard(cores int) []Spec {
	return []Spec{
		{Name: Default, Concurrency: min(16*cores, 512), Queue: 8 * standardQueue},
		{Name: Control, Concurrency: 16},
		{Name: Ingest, Concurrency: min(2*cores, 256), Queue: standardQueue},
		{Name: Storage, Concurrency: 32, Queue: standardQueue},
		{Name: Broker, Concurrency: 16, Queue: standardQueue},
		{Name: Target, Concurrency: 16, Queue: standardQueue},
		{Name: CPU, Concurrency: min(cores, 1024), Queue: standardQueue},
		{Name: Jobs, Concurrency: 8, Queue: standardQueue},
	}
}

func isStandard(name string) bool {
	return slices.ContainsFunc(standard(1), func(s Spec) bool { return s.Name == name })
}

// Check says what is wrong with s, whatever else the worker holds.
func (s Spec) Check() error {
	sized := s.Concurrency != 0 || s.Queue != 0
	switch {
	case s.Pinned || s == Spec{}:
	case s.Name == Control:
		return fmt.Errorf("the dispatcher %q is reserved for the runtime; choose another", s.Name)
	case isStandard(s.Name) && sized:
		return fmt.Errorf("the dispatcher %q is a standard one; size it with SHARDKEEL_DISPATCHER_SIZES, or choose another name", s.Name)
	case isStandard(s.Name):
	case !call.ValidName(s.Name):
		return fmt.Errorf("the dispatcher's name %q must match %s", s.Name, call.NamePattern)
	case s.Concurrency < 1:
		return fmt.Errorf("the dispatcher %q has a concurrency of %d; make it positive", s.Name, s.Concurrency)
	case s.Queue < 1 || s.Queue > maxQueue:
		return fmt.Errorf("the dispatcher %q has a queue of %d; make it 1 to %d", s.Name, s.Queue, maxQueue)
	}
	return nil
}
