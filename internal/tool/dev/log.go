package dev

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/telemetry"
)

const (
	repeatWindow = time.Second
	// maxRemembered bounds a flood of distinct warnings. Beyond it repeats are logged.
	maxRemembered = 256
)

// newLogger adds trace ids outermost, where the SDK looks before it adds its own.
func newLogger(cfg config.Common) *slog.Logger {
	options := &slog.HandlerOptions{Level: cfg.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if cfg.LogFormat == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	return telemetry.WithTraceIDs(slog.New(repeatFilter{handler, &recentWarnings{at: map[string]time.Time{}}}))
}

// repeatFilter drops a warning that repeats one of the last second word for word.
// The gateway and the workers share their settings and their Redis, so each of
// them would give the same one.
type repeatFilter struct {
	slog.Handler
	recent *recentWarnings
}

func (f repeatFilter) Handle(ctx context.Context, r slog.Record) error {
	if r.Level == slog.LevelWarn && f.recent.repeats(r) {
		return nil
	}
	return f.Handler.Handle(ctx, r)
}

func (f repeatFilter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return repeatFilter{f.Handler.WithAttrs(attrs), f.recent}
}

func (f repeatFilter) WithGroup(name string) slog.Handler {
	return repeatFilter{f.Handler.WithGroup(name), f.recent}
}

type recentWarnings struct {
	mu sync.Mutex
	at map[string]time.Time
}

func (w *recentWarnings) repeats(r slog.Record) bool {
	text := r.Message
	for attr := range r.Attrs {
		text += fmt.Sprint(" ", attr)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.at, func(_ string, at time.Time) bool { return r.Time.Sub(at) > repeatWindow })
	_, seen := w.at[text]
	if !seen && len(w.at) < maxRemembered {
		w.at[text] = r.Time
	}
	return seen
}
