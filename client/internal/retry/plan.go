package retry

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"
)

const (
	defaultLimit = 30 * time.Second

	// A type that has refused a key gets none for localFor, which spares its calls a round trip.
	// Beyond maxLocalTypes all are forgotten.
	localFor      = time.Minute
	maxLocalTypes = 1024
)

type kind int

const (
	takesNoKey kind = iota // a write, and so any route that is not known to be of another kind
	takesKey
	read
	probe // its first answer is the one that is wanted
)

// keyedRoute matches the method and the path of the writes that take an idempotency key.
var keyedRoute = regexp.MustCompile(`^(POST v1/(entities/|singletons/|workflows/|transactions$)|DELETE v1/entities/[^/]+/[^/]+$)`)

// A Plan says how one request may be repeated.
type Plan struct {
	// Limit is for how long after the first attempt another may begin.
	// Unless it is positive, the request is sent once and as it is.
	Limit time.Duration

	kind       kind
	entityType string // the URL up to the type, on an entity's route
}

// NewPlan returns the default plan for a request as the generator has made it.
func NewPlan(server string, req *http.Request) *Plan {
	p := &Plan{Limit: defaultLimit}
	base, err := req.URL.Parse(server)
	if err == nil {
		base, err = base.Parse("./")
	}
	if err != nil {
		return p
	}
	path := strings.TrimPrefix(req.URL.EscapedPath(), base.EscapedPath())
	switch {
	case path == "healthz" || path == "readyz":
		p.kind = probe
	case req.Method == http.MethodGet:
		p.kind = read
	case keyedRoute.MatchString(req.Method + " " + path):
		p.kind = takesKey
	}
	if rest, ok := strings.CutPrefix(path, "v1/entities/"); ok {
		name, _, _ := strings.Cut(rest, "/")
		p.entityType = server + name
	}
	return p
}

type planKey struct{}

// In returns a context that carries p.
func (p *Plan) In(ctx context.Context) context.Context { return context.WithValue(ctx, planKey{}, p) }

// PlanOf returns the plan that ctx carries, or else one with no retries.
func PlanOf(ctx context.Context) *Plan {
	if p, ok := ctx.Value(planKey{}).(*Plan); ok {
		return p
	}
	return new(Plan)
}

// localTypes are shared by all clients, since the generated one has no room for them.
// An entry that is out of date costs a call its key, and so some retries, but not its safety.
var localTypes = typeSet{until: map[string]time.Time{}}

type typeSet struct {
	mu    sync.Mutex
	until map[string]time.Time
}

func (s *typeSet) has(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return name != "" && time.Now().Before(s.until[name])
}

func (s *typeSet) add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.until) >= maxLocalTypes {
		clear(s.until)
	}
	s.until[name] = time.Now().Add(localFor)
}
