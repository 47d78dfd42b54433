package admin

import "time"

// Failure is one run of a handler that has failed.
type Failure struct {
	At time.Time `json:"at"`
	// To is the entity, the singleton or the service that was called.
	To     Address `json:"to"`
	Method string  `json:"method"`
	Status int     `json:"status"`
	Code   string  `json:"code"`
	// Error is the real one, which the caller did not get.
	Error string `json:"error"`
	// Attempt counts the runs of a timer or a send. It is 1 for a call.
	Attempt   int    `json:"attempt"`
	MessageID string `json:"message_id,omitempty"`
	// Sender is TYPE/ID of the entity that has sent the message, or a singleton's name. Caller is who made a call through the REST API.
	Sender  string `json:"sender,omitempty"`
	Caller  string `json:"caller,omitempty"`
	Timer   string `json:"timer,omitempty"`
	Worker  string `json:"worker"`
	TraceID string `json:"trace_id"`
}

// FailureList has the latest failures first.
type FailureList struct {
	Failures []Failure `json:"failures"`
	// Unanswered has the UIDs of the workers whose failures are missing.
	Unanswered []string `json:"unanswered"`
}

// The kinds of Concern, the gravest first.
const (
	RedisAway       = "redis"
	CannotCommit    = "cannot_commit"
	NoOwner         = "no_owner"
	WorkerAway      = "worker"
	LowMemory       = "memory"
	Unloadable      = "unloadable"
	WaitingMessages = "waiting_messages"
	DeadLetters     = "dead_letters"
	ParkedRuns      = "parked_runs"
	LaggingConsumer = "consumer"
	FailingIndex    = "index"
	LongHeld        = "held"
	LongErasure     = "erasure"
	Paused          = "paused"
)

// ConcernKinds lists them in that order.
var ConcernKinds = []string{
	RedisAway, CannotCommit, NoOwner, WorkerAway, LowMemory, Unloadable, WaitingMessages, DeadLetters, ParkedRuns, LaggingConsumer, FailingIndex, LongHeld, LongErasure, Paused,
}

// Concern is one thing that needs an operator's attention.
type Concern struct {
	Kind string `json:"kind"`
	// Name is that of the type, the service, the workflow, the consumer or the worker.
	Name string `json:"name"`
	// ID is the entity's, or that of one among several.
	ID    string `json:"id,omitempty"`
	Count int64  `json:"count"`
	// More says that there may be more than Count.
	More bool `json:"more,omitempty"`
	// Summary says what is wrong, and Detail why, if that is known.
	Summary string    `json:"summary"`
	Detail  string    `json:"detail,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// Attention is all that needs it.
type Attention struct {
	Concerns []Concern `json:"concerns"`
}

// What a worker can be asked beside its Stats.
const (
	AskFailures    = "failures"
	AskConcerns    = "concerns"
	ForgetFailures = "forget"
)
