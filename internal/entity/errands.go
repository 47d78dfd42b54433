package entity

import "sync/atomic"

// maxIdleRunners is how many goroutines wait for an errand.
const maxIdleRunners = 128

// errands runs calls to other shards, each in a goroutine. It uses those again, since
// growing a new one's stack to the depth of a call would take a tenth of a transaction's time.
type errands struct {
	next chan func()
	// ended lets the idle goroutines go.
	ended <-chan struct{}
	idle  atomic.Int32
}

// run does not block.
func (e *errands) run(errand func()) {
	select {
	case e.next <- errand:
	default:
		go e.serve(errand)
	}
}

func (e *errands) serve(errand func()) {
	for errand != nil {
		errand()
		if errand = nil; e.idle.Add(1) <= maxIdleRunners {
			select {
			case errand = <-e.next:
			case <-e.ended:
			}
		}
		e.idle.Add(-1)
	}
}
