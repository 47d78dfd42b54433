package telemetry

import (
	"strings"
	"sync"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/shardkeel/shardkeel/internal/call"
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
	call.CodeUnavailable: true, call.CodeOutcomeUnknown: true,
}

// labels caches attribute sets as the option slices that instruments take,
// because making either allocates. Nothing is ever removed.
type labels struct {
	mu      sync.RWMutex
	methods map[methodKey]*methodLabels
	types   map[string][]metric.RecordOption
}

type methodKey struct{ typ, method string }

type methodLabels struct {
	key      methodKey
	record   []metric.RecordOption         // type and method
	codes    map[string][]metric.AddOption // type, method and code
	ownCodes int
}

func newLabels() *labels {
	return &labels{methods: map[methodKey]*methodLabels{}, types: map[string][]metric.RecordOption{}}
}

// ofCall returns a call's labels with its code, and without.
func (l *labels) ofCall(typ, method, code string) ([]metric.AddOption, []metric.RecordOption) {
	// Names that do not exist must not use up the room of those that do.
	if code == call.CodeUnknownType || !call.ValidName(typ) {
		typ, method = other, other
	} else if code == call.CodeUnknownMethod || !call.ValidName(method) {
		method = other
	}
	if code == "" || len(code) > maxCodeBytes || !utf8.ValidString(code) {
		code = other
	}
	key := methodKey{typ, method}

	l.mu.RLock()
	var add []metric.AddOption
	m := l.methods[l.admit(key)]
	if m != nil {
		add = m.codes[m.admit(code)]
	}
	l.mu.RUnlock()
	if add != nil {
		return add, m.record
	}
	return l.create(key, code)
}

func (l *labels) admit(key methodKey) methodKey {
	if len(l.methods) >= maxMethods && l.methods[key] == nil {
		return methodKey{other, other}
	}
	return key
}

func (m *methodLabels) admit(code string) string {
	if m.ownCodes >= maxCodes && m.codes[code] == nil && !fixedCodes[code] {
		return other
	}
	return code
}

// create copies its strings, which may be parts of a large request or frame.
func (l *labels) create(key methodKey, code string) ([]metric.AddOption, []metric.RecordOption) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key = l.admit(key)
	m := l.methods[key]
	if m == nil {
		m = &methodLabels{
			key:   methodKey{strings.Clone(key.typ), strings.Clone(key.method)},
			codes: map[string][]metric.AddOption{},
		}
		m.record = []metric.RecordOption{metric.WithAttributes(m.key.attributes()...)}
		l.methods[m.key] = m
	}
	code = strings.Clone(m.admit(code))
	if m.codes[code] == nil {
		m.codes[code] = []metric.AddOption{metric.WithAttributes(append(m.key.attributes(), attribute.String("code", code))...)}
		if !fixedCodes[code] {
			m.ownCodes++
		}
	}
	return m.codes[code], m.record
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
