package httpapi

import (
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/socket"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// One socket has at most so many calls unanswered, and so many watches.
	maxSocketCalls   = 1024
	maxSocketWatches = 1024
	// Its jobs add up to at most socketJobBytes, or to two of the largest body. Each counts for jobOverhead beside its text.
	socketJobBytes = 16 << 20
	jobOverhead    = 2 << 10
)

var (
	errSocketCalls   = call.Errorf(call.CodeBusy, "this socket has its limit of %d unanswered calls, or of their bytes; wait for some answers", maxSocketCalls)
	errSocketWatches = call.Errorf(call.CodeBusy, "this socket has its limit of %d watches; end some, or open another socket", maxSocketWatches)
	errQueued        = call.Errorf(call.CodeBusy, "this gateway has its limit of calls that sockets have sent; wait and send it again, or use another gateway")
	errLaneSlow      = call.Errorf(call.CodeUnavailable, "this socket's earlier calls to the entity took all of the call timeout; send it again")
)

// A target is an entity, a singleton or a run.
type target struct{ typ, id string }

// A lane has a socket's jobs for one target, which run one after another: two calls
// on their way could change places, if the first had to be sent again. A lane exists while one runs.
type lane struct{ waiting []*job }

// A job is a call, or the opening of a watch.
type job struct {
	*socket.Message
	target
	watch *watching // nil for a call

	login *login
	sent  time.Time
	bytes int64
	share call.Share // of the gateway's queued
}

func newJob(m *socket.Message) (*job, *call.Error) {
	j := &job{Message: m, target: target{m.Type + m.Singleton, m.Entity}, sent: time.Now()}
	j.bytes = int64(jobOverhead + len(m.Input) + len(m.Presence) + len(j.typ) + len(m.Workflow) + len(m.Entity) + len(m.Method) + len(m.Key) +
		len(m.IfMatch) + len(m.After) + len(m.Traceparent) + len(m.Tracestate) + len(m.Baggage))
	if m.Workflow != "" {
		if !call.ValidName(m.Workflow) {
			return nil, flow.Unknown(m.Workflow)
		}
		j.typ = flow.Type(m.Workflow)
	} else if flow.Own(j.typ) {
		return nil, call.Errorf(call.CodeUnknownType, `%.80q is a workflow's own type; watch a run with "workflow", and start or signal it over REST`, j.typ)
	}
	if m.Singleton == "" {
		return j, call.CheckID(j.id)
	}
	return j, nil
}

// enqueue puts a job in its lane, unless some limit refuses it. The caller holds the lock.
func (s *session) enqueue(j *job) *call.Error {
	switch {
	case s.login == nil:
		return s.refusal
	case s.draining:
		return errStopping
	case j.watch == nil && s.calls >= maxSocketCalls, s.jobBytes+j.bytes > max(socketJobBytes, 2*s.all.opts.MaxBodyBytes):
		return errSocketCalls
	case j.watch != nil && (len(s.watches) >= maxSocketWatches || s.opening >= 2*maxSocketWatches):
		return errSocketWatches
	}
	j.login = s.login
	if err := s.limits.allow(&j.login.principal, s.address); err != nil {
		return err
	}
	var fits bool
	if j.share, fits = s.all.queued.Take(j.bytes, func() call.Party { return s.party(&j.login.principal, j.target) }); !fits {
		return errQueued
	}
	s.count(j, 1)
	if l := s.lanes[j.target]; l != nil {
		l.waiting = append(l.waiting, j)
		return nil
	}
	if s.lanes == nil {
		s.lanes = map[target]*lane{}
	}
	s.lanes[j.target] = &lane{}
	s.all.runners.start(func() { s.runLane(j) })
	return nil
}

func (s *session) party(who *principal, to target) call.Party {
	return s.all.opts.Party(&call.Request{Caller: who.nameOr(s.address), Type: to.typ, ID: to.id})
}

func (s *session) count(j *job, change int) {
	s.jobBytes += int64(change) * j.bytes
	if j.watch == nil {
		s.calls += change
	} else {
		s.opening += change
	}
}

func (s *session) runLane(j *job) {
	for j != nil {
		s.runJob(j)
		j = s.next(j)
	}
}

func (s *session) runJob(j *job) {
	defer s.contain()
	defer s.all.queued.Return(j.share)
	if s.conn.Life().Err() != nil {
		return
	} else if j.watch != nil {
		s.openWatch(j)
	} else {
		s.makeCall(j)
	}
}

// next takes a job that has ended out of its lane, and returns the one behind it.
func (s *session) next(ended *job) (j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.lanes[ended.target]; len(l.waiting) > 0 {
		j, l.waiting[0], l.waiting = l.waiting[0], nil, l.waiting[1:]
	} else {
		delete(s.lanes, ended.target)
	}
	return j
}

// begin fills in what every job's request has, if the job may still leave.
func (j *job) begin(s *session, req *call.Request) (*principal, *call.Error) {
	s.mu.Lock()
	draining := s.draining
	s.mu.Unlock()
	if draining {
		return nil, errStopping
	} else if time.Since(j.sent) > s.all.opts.CallTimeout {
		return nil, errLaneSlow
	}
	req.Type, req.ID, req.Singleton, req.External = j.typ, j.id, j.Singleton != "", true
	if j.Baggage != "" {
		req.Baggage = s.all.opts.Telemetry.BaggageIn(http.Header{"Baggage": {j.Baggage}})
	}
	return s.judge(j)
}
