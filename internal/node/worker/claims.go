package worker

// ClaimedSends counts the sends that the worker is cancelling or giving up. The simulation asks, to find a claim that never ends.
func (w *Worker) ClaimedSends() int { return w.runtime.ClaimedSends() }
