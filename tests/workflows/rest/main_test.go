// Package rest tests workflows through a real gateway, with every answer held to its OpenAPI document, and through the command line.
package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	checkout = "/v1/workflows/checkout/"
	yes, no  = `{"ok":true}`, `{"ok":false}`
	// big would be rounded as a float.
	big = "9007199254740993"
)

var wait = []string{"Prefer", "wait=30"}

// cluster has one worker with the workflows of package flows.
type cluster struct {
	*harness.Gateway
	// guarded is a gateway that takes JWTs.
	guarded *harness.Gateway
	as      func(subject, scope string) []string
}

func start(t *testing.T) *cluster {
	issuer, key := new(apitest.Issuer), apitest.NewKey(t, "1")
	issuer.Publish(key)
	jwks := httptest.NewServer(issuer)
	t.Cleanup(jwks.Close)
	all := harness.New(t, redistest.Start(t), harness.Quick()...)
	c := &cluster{
		Gateway: all.Gateway(),
		guarded: all.Gateway("SHARDKEEL_JWT_JWKS_URL="+jwks.URL, "SHARDKEEL_JWT_ISSUER="+apitest.IssuerName, "SHARDKEEL_JWT_AUDIENCE="+apitest.Audience),
		as: func(subject, scope string) []string {
			return []string{"Authorization", "Bearer " + apitest.Sign(t, key, map[string]any{"sub": subject, "scope": scope})}
		},
	}
	c.AwaitOwned(all.WorkerFrom("github.com/shardkeel/shardkeel/tests/workflows/rest/probe"))
	harness.Eventually(t, "both gateways to list every workflow's runs", func(context.Context) error {
		for _, g := range all.Gateways {
			if r := g.AdminAPI.Do("GET", "/v1/cluster/workflows", "", c.as("ann", "admin")...); strings.Count(r.Body, `"waiting":0`) != 5 {
				return fmt.Errorf("got %v", r)
			}
		}
		return nil
	})
	return c
}

func TestWorkflows(t *testing.T) {
	c := start(t)
	t.Run("a run's life", c.life)
	t.Run("failure and cancel", c.endings)
	t.Run("signals", c.signals)
	t.Run("bad requests", c.badRequests)
	t.Run("events", c.events)
	t.Run("private workflows", c.private)
	t.Run("no other way in", c.noOtherWay)
	t.Run("scopes", c.scopes)
	t.Run("tickets", c.tickets)
	t.Run("authorize", c.authorize)
	t.Run("a stream ahead of a start", c.earlyStream)
	t.Run("listing", c.listing)
	t.Run("steering", c.steering)
	t.Run("deleting", c.deleting)
	t.Run("commands", c.commands)
	t.Run("commands in bulk", c.bulk)
	t.Run("retrying a child", c.retryChild)
	t.Run("a shown history replays", c.replay)
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	return v
}

// wantRun ends the test unless the response has the HTTP status, and the run one of the statuses.
func wantRun(t *testing.T, r *harness.Response, code int, statuses string) flow.Status {
	t.Helper()
	s := decode[flow.Status](t, r.Want(t, code).Body)
	if s.Status == "" || !strings.Contains(statuses, s.Status) {
		t.Fatalf("got %v, want a run that is %s", r, statuses)
	}
	return s
}

func adminPath(workflow, id string) string {
	return "/v1/cluster/workflows/" + workflow + "/runs/" + id
}

// await waits until the first page of a run's history has all the texts, and returns it.
func (c *cluster) await(t *testing.T, workflow, id string, texts ...string) flow.History {
	t.Helper()
	var r *harness.Response
	harness.Eventually(t, fmt.Sprintf("%s/%s to have %q", workflow, id, texts), func(context.Context) error {
		r = c.AdminAPI.Do("GET", adminPath(workflow, id), "")
		for _, text := range texts {
			if !strings.Contains(r.Body, text) {
				return fmt.Errorf("got %v", r)
			}
		}
		return nil
	})
	return decode[flow.History](t, r.Body)
}

// awaitApproval waits until a checkout has nothing to do but wait for its signal.
func (c *cluster) awaitApproval(t *testing.T, id string) flow.History {
	t.Helper()
	return c.await(t, "checkout", id, `"name":"approval"`, `"status":"waiting"`)
}
