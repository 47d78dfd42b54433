package httpapi

import (
	"context"

	"github.com/shardkeel/shardkeel/internal/http/budget"
	"github.com/shardkeel/shardkeel/internal/http/socket"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxUnwrittenBytes is how much of large answers to reads one socket holds, unless one alone is larger.
const maxUnwrittenBytes = 8 << 20

var errUnread = call.Errorf(call.CodeBusy, "this socket has its limit of large answers that it has yet to read; read them, and ask again")

func (s *session) takeCall(m *socket.Message) *call.Error {
	j, err := newJob(m)
	switch {
	case err != nil:
		return err
	case m.Method == call.EventsMethod:
		return call.Errorf(call.CodeUnknownMethod, `%q is not a method; follow events with "op":"watch"`, m.Method)
	case m.Input != nil && (m.Method == call.ViewMethod || m.Method == call.DeleteMethod):
		return call.Errorf(call.CodeInvalidRequest, `a %s takes no "input"; leave it out`, m.Method)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches[m.ID] != nil {
		return errIDInUse
	}
	return s.enqueue(j)
}

// makeCall takes a call on the path of a request, and answers it.
func (s *session) makeCall(j *job) {
	span := s.startSpan(j.Message)
	req := &call.Request{Method: j.Method, Trace: span.Context()}
	hold := budget.Hold{Pool: s.all.opts.Memory.answers}
	defer hold.Release()
	room := readRoom{session: s}
	defer room.release()

	var reply call.Reply
	who, err := j.begin(s, req)
	if err == nil {
		err = s.prepareCall(j, req, who)
	}
	if err == nil {
		hold.Caller = who.nameOr(s.address)
		reply = s.call(req, who, &hold, &room)
	} else {
		reply.Err = err
	}
	s.endSpan(span, j.Message, who, reply.Err)

	answer := socket.Result(j.ID, &reply)
	if reply.Err != nil {
		answer = socket.Problem(j.ID, &reply, span.Context().TraceID())
	}
	if len(reply.Body) > budget.Free {
		// It counts as unanswered while it is written, so a client that does not read can ask for no more.
		hold.Transfer(len(reply.Body), s.conn.Cut)
		_ = s.conn.Send(s.conn.Life(), []socket.Answer{answer}, func(n int) { hold.Moved(n) }) // a failure means that the client has gone
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(j, -1)
	if len(reply.Body) <= budget.Free {
		s.conn.Post(answer, s.calls > 0)
	}
	s.finishIfDrained()
}

// prepareCall completes a request, if the caller has the scope for it.
func (s *session) prepareCall(j *job, req *call.Request, who *principal) (err *call.Error) {
	o := s.all.opts
	may := func(scope config.Scope) bool { return who.may(o, scope, req.Type, req.ID, req.Method) }
	// Only the catalog tells a query from a command, and a caller who may do neither must learn nothing from that.
	if !may(config.ScopeRead) && !may(config.ScopeWrite) {
		return who.lacking(o, scopeOf(req.Method == call.ViewMethod))
	} else if err := o.Resolve(req); err != nil {
		return err
	} else if scope := scopeOf(req.Kind.Reads()); !may(scope) {
		return who.lacking(o, scope)
	} else if j.Kind != "" && req.Kind.Reads() != (j.Kind == socket.Reads) {
		return call.Errorf(call.CodeMethodNotAllowed, "%q is not a %s; call a command as one, and a query as one", req.Method, j.Kind)
	}
	if j.Input != nil {
		if req.Input, err = o.checkJSON(`"input"`, j.Input); err != nil {
			return err
		}
	}
	if j.IfMatch != "" {
		req.IfMatch = call.Condition{parseVersion(j.IfMatch)}
	}
	if j.Key != "" && !req.Kind.Reads() {
		if req.Key.Value, err = checkKey(`"key"`, j.Key); err != nil {
			return err
		}
	}
	who.nameCaller(req)
	return nil
}

// call is exchange.call for a socket.
func (s *session) call(req *call.Request, who *principal, hold *budget.Hold, room *readRoom) call.Reply {
	party := func() call.Party { return s.party(who, target{req.Type, req.ID}) }
	once := func() call.Reply {
		return s.limits.calls.hold(party, func() call.Reply { return s.all.opts.Caller.Call(s.conn.Life(), req) })
	}
	if !req.Kind.Reads() {
		return once()
	}
	return hold.Fetch(s.conn.Life(), req, 1, func() call.Reply { return room.fetch(req, once) })
}

// A readRoom is one call's part of what its socket may hold. A client's many reads thus wait
// for that client, and do not take the gateway's room from others or from each other.
type readRoom struct {
	*session
	bytes int64
}

// fetch is budget.Hold.Fetch for that room: where there is none it drops the answer, waits and reads again.
func (u *readRoom) fetch(req *call.Request, read func() call.Reply) call.Reply {
	for {
		reply := read()
		size := min(int64(len(reply.Body)), maxUnwrittenBytes)
		if size <= max(budget.Free, u.bytes) {
			return reply
		}
		u.release()
		if u.unwritten.TryAcquire(size) {
			u.bytes = size
			return reply
		}
		ctx, cancel := context.WithDeadline(u.conn.Life(), req.Deadline)
		err := u.unwritten.Acquire(ctx, size)
		cancel()
		if err != nil {
			return call.Reply{Err: errUnread}
		}
		u.bytes = size
	}
}

func (u *readRoom) release() {
	if u.bytes > 0 {
		u.unwritten.Release(u.bytes)
		u.bytes = 0
	}
}
