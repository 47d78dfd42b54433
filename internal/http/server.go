// Package httpapi serves a gateway's two HTTP APIs: the public one, which
// calls entities, singletons and services and queries indexes, and the admin one,
// which shows and steers the cluster.
//
// It knows HTTP and no entity type. It checks what can be checked without a
// type (the route, the key, the headers, the body's size and syntax), hands the rest to
// a Caller, a Finder or Routing, and is the one place where an error becomes a response.
package httpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
	"github.com/shardkeel/shardkeel/internal/wire/admin"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// Caller takes a request to its entity. It checks the type, the method and the
// id, applies the deadline, and may keep the request and its input.
type Caller interface {
	Call(ctx context.Context, req *call.Request) call.Reply
}

// Cluster shows and steers the cluster. What it returns is not modified.
type Cluster interface {
	Stored
	Trouble
	Acts
	Flows
	Consumers
	Members() ([]admin.Member, *call.Error)
	Types() ([]admin.Type, *call.Error)
	Shards(typ string) ([]admin.Shard, *call.Error)
	Singletons() ([]admin.Singleton, *call.Error)
	Drain(ctx context.Context, uid string) *call.Error
	Resume(ctx context.Context, uid string) *call.Error
	Down(ctx context.Context, uid string) *call.Error
}

// Options configure the handlers and their servers. Caller, Finder, Routing and Cluster
// are required; the other fields have defaults.
type Options struct {
	Caller  Caller
	Finder  Finder
	Routing Routing
	// Cluster serves the admin API, and tells the public one what to put in Allow.
	Cluster Cluster
	// Document gives the public API's typed document. Nil means openapi.yaml alone.
	Document func(context.Context) ([]byte, *call.Error)
	// Authorizes reports whether a type may refuse a caller. Nil means that every type may.
	Authorizes func(typ string) bool
	// Party names where a request would go, for the shares of MaxInFlight. Nil means by its type and id alone.
	Party func(*call.Request) call.Party
	// Plan readies the request of a transaction, and gives each step its kind. The public API needs it for that route.
	Plan func(*call.Request) *call.Error
	// Resolve checks a request against the catalog, and gives one with no kind that of its method. The socket needs it.
	Resolve func(*call.Request) *call.Error
	// OwnTimeout is what a request's method has declared beyond CallTimeout. Nil means that none has any.
	OwnTimeout func(*call.Request) time.Duration
	// Unready is why /readyz fails, or empty. Nil means that it never does.
	Unready   func() string
	Telemetry *telemetry.Telemetry
	Log       *slog.Logger

	// Keys and JWT are the callers that are admitted. With neither, everyone is admitted except foreign web pages.
	Keys config.Keys
	JWT  *auth.Verifier
	// Keyring stands in place of Keys where they can change. Nil means one that keeps Keys.
	Keyring *auth.Keyring
	// IsKey reports whether another gateway has a key of some name. Nil means that none has.
	IsKey func(ctx context.Context, name string) (bool, *call.Error)
	// TicketSecret signs the tickets of event streams. It is the same on all gateways, or empty while unknown.
	TicketSecret func() string
	// CORSOrigins are the web pages that may call the public API.
	CORSOrigins []string
	// RateLimit is each caller's requests a second on the public API. Zero means no limit.
	RateLimit, RateBurst int
	MaxInFlight          int
	// Loopback says that the listener is on loopback, which narrows the names
	// that Host may give without credentials. HostNames are always among them.
	Loopback  bool
	HostNames []string

	// Pprof adds Go's profiles to the admin API.
	Pprof bool

	// Memory is shared by the handlers that are given it. Nil means one of its own.
	Memory       *Memory
	MaxBodyBytes int64
	MaxBodyDepth int
	// CallTimeout bounds an admin request and sizes the server's write timeout.
	// The deadline of an entity call is the Caller's to apply.
	CallTimeout time.Duration

	// Serving ends when the gateway drains, and the event streams with it. Nil means never.
	Serving    context.Context
	MaxStreams int
	// Sockets takes the WebSockets of one public handler, and is its owner's to drain. Nil means that nobody will.
	Sockets    *Sockets
	MaxSockets int
	// StreamWriteTimeout drops the reader of an event stream or a socket that has stopped reading.
	StreamWriteTimeout time.Duration
}

func (o Options) withDefaults() Options {
	if o.Unready == nil {
		o.Unready = func() string { return "" }
	}
	if o.Authorizes == nil {
		o.Authorizes = func(string) bool { return true }
	}
	if o.Party == nil {
		o.Party = func(req *call.Request) call.Party { return call.Party{Caller: req.Caller, Type: req.Type, ID: req.ID} }
	}
	if o.OwnTimeout == nil {
		o.OwnTimeout = func(*call.Request) time.Duration { return 0 }
	}
	if o.Telemetry == nil {
		o.Telemetry = telemetry.Off()
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.Serving == nil {
		o.Serving = context.Background()
	}
	if o.Keyring == nil {
		o.Keyring = auth.NewKeyring(o.Keys)
	}
	if o.TicketSecret == nil {
		o.TicketSecret = sync.OnceValue(rand.Text)
	}
	o.MaxInFlight = cmp.Or(o.MaxInFlight, 2048)
	o.MaxStreams = cmp.Or(o.MaxStreams, 20_000)
	o.MaxSockets = cmp.Or(o.MaxSockets, 20_000)
	// Less than the default drain, which a blocked write would otherwise outlast.
	o.StreamWriteTimeout = cmp.Or(o.StreamWriteTimeout, 5*time.Second)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 1<<20)
	o.MaxBodyDepth = cmp.Or(o.MaxBodyDepth, 64)
	o.CallTimeout = cmp.Or(o.CallTimeout, 10*time.Second)
	if o.Memory == nil {
		o.Memory = NewMemory(o.MaxBodyBytes)
	}
	return o
}

const (
	headerTimeout = 10 * time.Second
	readTimeout   = 30 * time.Second
	sendTimeout   = 30 * time.Second
	// Longer than the 600 s for which Google's load balancers keep an idle connection, and
	// others less, so that they close first and never reuse one as it closes.
	idleTimeout = 11 * time.Minute
	// This is as much as common load balancers pass, so they refuse first. Here a header
	// beyond it would end an HTTP/2 connection, with the calls of their other clients.
	maxHeaderBytes = 64 << 10

	// An HTTP/2 connection has at most so many requests at once, and keeps a buffer of its largest frame.
	maxMultiplexed = 250
	maxFrameBytes  = 16 << 10
	// It holds at most so much of the bodies that no handler has read yet.
	maxUnreadBytes = 256 << 10
)

// NewServer returns a server for h on which no client can hold a connection,
// or the memory behind it, for ever.
func NewServer(h http.Handler, o Options) *http.Server {
	o = o.withDefaults()
	return &http.Server{
		Handler:           h,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		// This clock starts when the headers are in. It outlasts the upload and
		// the call, or a call that timed out could not say so.
		WriteTimeout:   readTimeout + o.CallTimeout + sendTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxMultiplexed, MaxReadFrameSize: maxFrameBytes, MaxReceiveBufferPerConnection: maxUnreadBytes, WriteByteTimeout: sendTimeout,
		},
		ErrorLog: slog.NewLogLogger(o.Log.Handler(), slog.LevelWarn),
	}
}
