package call

import "sync/atomic"

// Load counts the calls that some part of a process holds, and their input.
type Load struct {
	MaxCalls, MaxBytes int64

	calls, bytes atomic.Int64
}

// Enter counts a call, and reports whether the load is within its limits. Leave
// must follow either way.
func (l *Load) Enter(input []byte) bool {
	calls, bytes := l.calls.Add(1), l.bytes.Add(int64(len(input)))
	return calls <= l.MaxCalls && bytes <= l.MaxBytes
}

// Leave undoes Enter.
func (l *Load) Leave(input []byte) {
	l.calls.Add(-1)
	l.bytes.Add(-int64(len(input)))
}

// Idle reports whether no call is held.
func (l *Load) Idle() bool { return l.calls.Load() == 0 && l.bytes.Load() == 0 }
