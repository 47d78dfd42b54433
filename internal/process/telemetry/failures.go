package telemetry

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// A worker keeps the last failuresPerKind of each method and code, so that one which fails all the time hides no other.
	failuresPerKind = 8
	failureKinds    = 64
	failureLife     = time.Hour
)

// Failures keeps a worker's latest, in memory. A nil one keeps none.
type Failures struct {
	worker string

	mu     sync.Mutex
	byKind map[failureKind][]admin.Failure // oldest first
}

type failureKind struct{ name, method, code string }

// NewFailures returns those of the worker with a name.
func NewFailures(worker string) *Failures {
	return &Failures{worker: worker, byKind: map[failureKind][]admin.Failure{}}
}

// Place returns an error with this worker and a span's trace.
func (l *Failures) Place(err *call.Error, span Span) *call.Error {
	if l == nil {
		return err
	}
	return err.On(l.worker, span.Context().TraceID().String())
}

// Note adds a failure, and completes it from its error and its span.
func (l *Failures) Note(f admin.Failure, err *call.Error, span Span) {
	if l == nil {
		return
	}
	f.At, f.Status, f.Code, f.Error = time.Now().UTC(), err.Status, err.Code, call.Clip(err.Why())
	f.Attempt, f.Worker, f.TraceID = max(f.Attempt, 1), l.worker, span.Context().TraceID().String()
	// An id from a request may be a part of a much longer string.
	f.To.ID, f.Caller = strings.Clone(f.To.ID), call.Clip(f.Caller)
	kind := failureKind{f.To.Type, f.Method, f.Code}
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := l.byKind[kind]
	if kept == nil && len(l.byKind) == failureKinds {
		last := func(k failureKind) time.Time { return l.byKind[k][len(l.byKind[k])-1].At }
		delete(l.byKind, slices.MinFunc(slices.Collect(maps.Keys(l.byKind)), func(a, b failureKind) int { return last(a).Compare(last(b)) }))
	} else if len(kept) == failuresPerKind {
		kept = slices.Delete(kept, 0, 1)
	}
	l.byKind[kind] = append(kept, f)
}

// Recent returns those of the last hour, in no order.
func (l *Failures) Recent() (recent []admin.Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, kept := range l.byKind {
		recent = append(recent, kept...)
	}
	return slices.DeleteFunc(recent, func(f admin.Failure) bool { return time.Since(f.At) > failureLife })
}

// Forget drops the failures of an entity, and those of its sends, since an error's text may hold its data.
func (l *Failures) Forget(typ, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for kind, kept := range l.byKind {
		l.byKind[kind] = slices.DeleteFunc(kept, func(f admin.Failure) bool {
			return f.To.Type == typ && f.To.ID == id || f.Sender == call.SenderName(typ, id)
		})
		if len(l.byKind[kind]) == 0 {
			delete(l.byKind, kind)
		}
	}
}
