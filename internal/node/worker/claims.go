package worker

// ClaimedSends counts the sends that the worker is cancelling or giving up. The simulation asks, to find a claim that never ends.
func (w *Worker) ClaimedSends() int { return w.runtime.ClaimedSends() }

// Idle reports whether the worker counts no input. The simulation asks, to find one that is never given back.
func (w *Worker) Idle() bool { return w.runtime.Idle() }
