package throttle

import (
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
)

const (
	// A handler begins within startWithin of asking for its permit, or not at all. Its holds are taken for margin more.
	startWithin = 4 * time.Second
	margin      = 2 * time.Second
	// A start counts against a rate for one second from the handler's end, or from leadTime after it
	// began if that is sooner. So the outside sees no more in any second, if requests reach it within leadTime.
	leadTime = 200 * time.Millisecond
	// A handler that outlasts its time has its holds renewed so often, each time for a few of these.
	renewEvery = time.Second
	renewFor   = 5 * renewEvery
)

// Permit lets one handler run. Its methods do not block, and do nothing on nil.
type Permit struct {
	steps    *batcher
	id       string
	counters []counter
	allowed  time.Duration
	asked    time.Time

	mu           sync.Mutex
	begun, ended bool
	// stamp ends the lead time, and renewal follows the handler's time.
	stamp, renewal *time.Timer
}

// take returns the index of a counter that is full, or -1.
func (p *Permit) take() (int, error) {
	step := storage.PermitStep{Permit: p.id, Take: true}
	for _, c := range p.counters {
		hold := storage.Hold{Counter: c.name, Limit: c.limit, For: startWithin + margin + p.allowed}
		if c.rate {
			hold.For = startWithin + margin
		}
		step.Holds = append(step.Holds, hold)
	}
	result := <-p.steps.add(step)
	if result.err != nil {
		p.End() // it may have been granted all the same
	}
	return result.full, result.err
}

// Begin reports whether the handler may still start. It must then do so at once.
func (p *Permit) Begin() bool {
	if p == nil {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.asked) > startWithin {
		return false
	}
	p.begun = true
	p.stamp = time.AfterFunc(leadTime, func() { p.steps.insist(p.step(true, time.Second), startWithin) })
	p.renewal = time.AfterFunc(p.allowed, p.renew)
	return true
}

func (p *Permit) renew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended && p.steps.life.Err() == nil {
		p.steps.insist(p.step(false, renewFor), 0)
		p.renewal.Reset(renewEvery)
	}
}

// End returns the permit. It may be called again.
func (p *Permit) End() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	p.ended = true
	step := p.step(false, 0)
	if !p.begun {
		step.Holds = append(step.Holds, p.step(true, 0).Holds...)
	} else {
		p.renewal.Stop()
		if unstamped := p.stamp.Stop(); unstamped {
			step.Holds = append(step.Holds, p.step(true, time.Second).Holds...)
		}
	}
	p.steps.insist(step, p.allowed)
}

// step sets how long the holds on the rates, or those on the other counters, still last.
func (p *Permit) step(rate bool, lasts time.Duration) storage.PermitStep {
	step := storage.PermitStep{Permit: p.id}
	for _, c := range p.counters {
		if c.rate == rate {
			step.Holds = append(step.Holds, storage.Hold{Counter: c.name, For: lasts})
		}
	}
	return step
}
