package call

import "go.opentelemetry.io/otel/trace"

// Strategy is how a router picks routees.
type Strategy string

// The strategies, as the REST API spells them.
const (
	RoundRobin Strategy = "round_robin"
	Random     Strategy = "random"
	Rendezvous Strategy = "rendezvous"
	Broadcast  Strategy = "broadcast"
)

// Strategies lists them all.
var Strategies = [...]Strategy{RoundRobin, Random, Rendezvous, Broadcast}

// Routed is a REST call to a service, with the route that its query string asks for.
type Routed struct {
	Service string
	Method  string
	Input   []byte
	Caller  string
	Claims  string

	// Strategy is empty for the service's own.
	Strategy Strategy
	Role     string
	// RoutingKey is empty where none was given.
	RoutingKey string

	Trace   trace.SpanContext
	Baggage string
}

// RoutedReply is a routee's reply, or the counts of a broadcast.
type RoutedReply struct {
	Reply
	Broadcast         bool
	Delivered, Failed int
	// Cause is why one of the failed did; an unknown outcome, if there was any.
	Cause *Error
}
