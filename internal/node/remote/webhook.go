package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/router"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

type webhookSpec struct {
	Name      string `json:"name"`
	MaxBytes  int    `json:"max_bytes"`
	PerSecond int    `json:"per_second"`
	KeepKeys  int64  `json:"keep_keys_ms"`
}

func (w *webhookSpec) limits() webhook.Limits {
	return webhook.Limits{MaxBytes: w.MaxBytes, PerSecond: w.PerSecond, KeepKeys: millis(w.KeepKeys)}
}

func (w *webhookSpec) check() error {
	if most := call.MaxDelay.Milliseconds(); w.KeepKeys < 0 || w.KeepKeys > most {
		return fmt.Errorf("webhook %.80q: keep_keys_ms is %d; make it 1 to %d", w.Name, w.KeepKeys, most)
	}
	return webhook.Check(w.Name, w.limits())
}

// providerRequest is a webhook.Request in a turn.
type providerRequest struct {
	Body    []byte              `json:"body_base64"`
	Headers map[string][]string `json:"headers"`
	Query   string              `json:"query"`
}

// commandSpec is a webhook.Command in a reply.
type commandSpec struct {
	Type      string         `json:"type"`
	Singleton string         `json:"singleton"`
	ID        string         `json:"id"`
	Method    string         `json:"method"`
	Key       string         `json:"key"`
	Input     jsontext.Value `json:"input"`
}

// command leaves the key and the id to the pool, for which a bad one is the provider's mistake.
func (s *commandSpec) command() (*webhook.Command, error) {
	c := &webhook.Command{
		Type: cmp.Or(s.Type, s.Singleton), Singleton: s.Singleton != "", ID: s.ID, Method: s.Method, Key: s.Key, Input: orEmpty(s.Input),
	}
	switch {
	case count(s.Type != "", c.Singleton) != 1:
		return nil, errors.New("give a webhook's command exactly one of type and singleton")
	case !call.ValidName(c.Type) || !call.ValidName(c.Method):
		return nil, fmt.Errorf("the names of the receiver and the method of a webhook's command must match %s", call.NamePattern)
	case c.Singleton && c.ID != "":
		return nil, errors.New("a webhook's command is for a singleton, which has no id")
	}
	return c, nil
}

func (e *endpoint) webhookPool(spec *webhookSpec) router.PoolSpec {
	return router.WebhookPool(spec.Name, spec.limits(), func(ctx context.Context, from *webhook.Request) (*webhook.Command, error) {
		request := &providerRequest{Body: from.Body, Headers: map[string][]string{}, Query: from.RawQuery}
		for name, values := range from.Header {
			request.Headers[strings.ToLower(name)] = values
		}
		r, err := e.post(ctx, turn{Kind: kindWebhook, Type: spec.Name, Time: stamp(time.Now()), Request: request}, terms{})
		switch {
		case err != nil:
			return nil, err
		// A command that was put in the result would otherwise be acknowledged, and lost.
		case given(r.Result) || given(r.State) || r.hasEffects():
			return nil, errors.New("a webhook's reply has the result null, and nothing else but a command")
		case r.Command == nil:
			return nil, nil
		}
		return r.Command.command()
	})
}
