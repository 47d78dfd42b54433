package telemetry

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/feed"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

// Callers choose types and methods, and handlers choose codes, so each label
// has a limit beyond which it reads "other".
const (
	other = "other"
	// maxMethods counts pairs of type and method.
	maxMethods = 1000
	// maxCodes counts the handler's own codes of one method.
	maxCodes     = 20
	maxCodeBytes = 64
)

// fixedCodes never overflow, so that no handler can hide successes or outages.
var fixedCodes = map[string]bool{
	"ok": true, other: true,
	call.CodeInvalidID: true, call.CodeInvalidInput: true, call.CodeInvalidRequest: true,
	call.CodeUnknownType: true, call.CodeUnknownMethod: true, call.CodeNotFound: true,
	call.CodeMethodNotAllowed: true, call.CodePreconditionFailed: true, call.CodeTooLarge: true,
	call.CodeUnsupportedEncoding: true, call.CodeBusy: true, call.CodeHandlerFailed: true,
	call.CodeUnavailable: true, call.CodeOutcomeUnknown: true, call.CodeAlreadyStarted: true,
	call.CodeUnknownIndex: true, call.CodeIndexBuilding: true,
}

// labels caches attribute sets as the option slices that instruments take,
// because making either allocates. Nothing is ever removed.
type labels struct {
	mu      sync.RWMutex
	methods map[methodKey]*methodLabels
	types   map[string][]metric.RecordOption
	// events has a []metric.AddOption for each methodKey of a type and an event.
	events sync.Map
}

type methodKey struct{ typ, method string }

type methodLabels struct {
	key      methodKey
	record   []metric.RecordOption // type and method
	codes    map[string]*tally
	ownCodes int
}

// A tally counts the calls of one type, method and code until they are observed,
// which costs far less than adding to an instrument.
type tally struct {
	labels       metric.ObserveOption
	calls, turns atomic.Int64
}

func newLabels() *labels {
	return &labels{methods: map[methodKey]*methodLabels{}, types: map[string][]metric.RecordOption{}}
}

func isWebhook(typ string) bool {
	name, is := webhook.Name(typ)
	return is && call.ValidName(name)
}

// ofCall returns a call's tally, and its labels without the code.
func (l *labels) ofCall(typ, method, code string) (*tally, []metric.RecordOption) {
	// Names that do not exist must not use up the room of those that do.
	if code == call.CodeUnknownType || !call.ValidName(typ) && !isWebhook(typ) && !feed.IsService(typ) && !flow.Own(typ) {
		typ, method = other, other
	} else if code == call.CodeUnknownMethod || !call.ValidName(method) && !call.IsOwnMethod(method) && !flow.Own(typ) {
		method = other
	}
	if code == "" || len(code) > maxCodeBytes || !utf8.ValidString(code) {
		code = other
	}
	key := methodKey{typ, method}

	l.mu.RLock()
	var t *tally
	m := l.find(key)
	if m != nil {
		t = m.find(code)
	}
	l.mu.RUnlock()
	if t != nil {
		return t, m.record
	}
	return l.create(key, code)
}

// find returns the labels of key, or those of "other" once there is no room for it.
func (l *labels) find(key methodKey) *methodLabels {
	if m := l.methods[key]; m != nil || len(l.methods) < maxMethods {
		return m
	}
	return l.methods[methodKey{other, other}]
}

func (m *methodLabels) find(code string) *tally {
	if t := m.codes[code]; t != nil || m.hasRoomFor(code) {
		return t
	}
	return m.codes[other]
}

func (m *methodLabels) hasRoomFor(code string) bool { return m.ownCodes < maxCodes || fixedCodes[code] }

// create copies its strings, which may be parts of a large request or frame.
func (l *labels) create(key methodKey, code string) (*tally, []metric.RecordOption) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.find(key)
	if m == nil {
		if len(l.methods) >= maxMethods {
			key = methodKey{other, other}
		}
		m = &methodLabels{key: methodKey{strings.Clone(key.typ), strings.Clone(key.method)}, codes: map[string]*tally{}}
		m.record = []metric.RecordOption{metric.WithAttributes(m.key.attributes()...)}
		l.methods[m.key] = m
	}
	t := m.find(code)
	if t == nil {
		code = strings.Clone(code)
		if !m.hasRoomFor(code) {
			code = other
		} else if !fixedCodes[code] {
			m.ownCodes++
		}
		t = &tally{labels: metric.WithAttributes(append(m.key.attributes(), attribute.String("code", code))...)}
		m.codes[code] = t
	}
	return t, m.record
}

// tallies returns all that there are so far.
func (l *labels) tallies() (all []*tally) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, m := range l.methods {
		all = slices.AppendSeq(all, maps.Values(m.codes))
	}
	return all
}

func (k methodKey) attributes() []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String("type", k.typ), attribute.String("method", k.method)}
}

// ofType needs no limit: it is given only the types that a worker declares.
func (l *labels) ofType(typ string) []metric.RecordOption {
	l.mu.RLock()
	record := l.types[typ]
	l.mu.RUnlock()
	if record == nil {
		typ = strings.Clone(typ)
		record = []metric.RecordOption{metric.WithAttributes(attribute.String("type", typ))}
		l.mu.Lock()
		l.types[typ] = record
		l.mu.Unlock()
	}
	return record
}

// ofEvent needs no limit either.
func (l *labels) ofEvent(typ, event string) []metric.AddOption {
	key := methodKey{typ, event}
	add, known := l.events.Load(key)
	if !known {
		add, _ = l.events.LoadOrStore(key, []metric.AddOption{metric.WithAttributes(attribute.String("type", typ), attribute.String("event", event))})
	}
	return add.([]metric.AddOption)
}
