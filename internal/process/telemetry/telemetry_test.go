package telemetry

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
)

// logBuffer is written by the exporters' goroutines.
type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// setOTEL makes the NAME=value pairs the only OTEL_* variables, so that no test
// reaches a developer's own collector.
func setOTEL(t testing.TB, pairs ...string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func start(t testing.TB, variables ...string) (*Telemetry, *logBuffer) {
	t.Helper()
	setOTEL(t, variables...)
	log := &logBuffer{}
	tel, err := Start(t.Context(), Options{Service: "test", Version: "1.2.3", Log: NewLogger(log, slog.LevelInfo, "text")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shutdown(t, tel) })
	return tel, log
}

func shutdown(t testing.TB, tel *Telemetry) {
	t.Helper()
	// After a signal the program's context has ended, and the flush must go on.
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if err := tel.Shutdown(ctx); err != nil {
		t.Errorf("Shutdown: %v", err)
	}
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.2000s", part, text)
		}
	}
}
