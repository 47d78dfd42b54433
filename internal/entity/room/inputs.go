package room

import (
	"sync"
	"sync/atomic"
)

const (
	// maxCalls is how many calls one Inputs admits.
	maxCalls = 1 << 16
	// An input up to smallInput is limited only by the count of its mailbox.
	smallInput = 1 << 10
)

// Inputs counts calls and their bytes, between their arrival and their reply.
//
// The first half of either limit is anybody's, and costs no lock. Beyond it an owner, which is a
// type or a service, may take as much as it leaves free. So one that is stuck holds at most three
// quarters, and several still leave room for the rest.
type Inputs struct {
	maxBytes     int64
	calls, bytes atomic.Int64

	mu sync.Mutex
	// late has what each owner has taken of the second half.
	late map[string]usage
}

type usage struct{ calls, bytes int64 }

// Entry is what one call counts for.
type Entry struct {
	bytes int32
	late  bool
}

// NewInputs returns Inputs that hold so many bytes.
func NewInputs(bytes int64) *Inputs { return &Inputs{maxBytes: bytes, late: map[string]usage{}} }

// Assured is the bytes that any one owner can have while the others have none.
func (in *Inputs) Assured() int { return int(in.maxBytes / 2) }

// Enter counts a call, and reports whether it is within the limits. Leave must follow either way.
func (in *Inputs) Enter(owner string, size int) (Entry, bool) {
	entry := Entry{bytes: int32(size)}
	calls, bytes := in.calls.Add(1), in.bytes.Add(int64(size))
	if calls <= maxCalls/2 && bytes <= in.maxBytes/2 {
		return entry, true
	}
	entry.late = true
	in.mu.Lock()
	defer in.mu.Unlock()
	had := in.late[owner]
	in.late[owner] = usage{had.calls + 1, had.bytes + int64(size)}
	// An owner that has its share of bytes in large inputs is still asked small things.
	return entry, had.calls <= maxCalls-calls && bytes <= in.maxBytes && (size <= smallInput || had.bytes <= in.maxBytes-bytes)
}

// Leave undoes Enter.
func (in *Inputs) Leave(owner string, entry Entry) {
	in.calls.Add(-1)
	in.bytes.Add(-int64(entry.bytes))
	if entry.late {
		in.mu.Lock()
		defer in.mu.Unlock()
		had := in.late[owner]
		in.late[owner] = usage{had.calls - 1, had.bytes - int64(entry.bytes)}
	}
}

// Crowds reports whether a mailbox has too many bytes to take an input that has entered. It may
// have as much as is still free of one owner's three quarters, and always a 256th of the whole.
// size gives the bytes of one of its messages.
func Crowds[M any](in *Inputs, input int, mailbox []M, size func(M) int) bool {
	if input <= smallInput {
		return false
	}
	bytes := in.bytes.Load()
	share := max(in.maxBytes/4*3-bytes, in.maxBytes/256)
	for i := 0; share < bytes && i < len(mailbox); i++ {
		share -= int64(size(mailbox[i]))
		if share < 0 {
			return true
		}
	}
	return false
}

// Idle reports whether no call is held.
func (in *Inputs) Idle() bool { return in.calls.Load() == 0 && in.bytes.Load() == 0 }
