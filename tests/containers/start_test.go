package containers

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	docker "github.com/moby/moby/client"

	"github.com/shardkeel/shardkeel/client"
	skc "github.com/shardkeel/shardkeel/shardkeelcontainers"
)

func TestStart(t *testing.T) {
	const ownKey = "a-secret-of-the-tests-own-choosing"
	c := start(t, config(t, map[string]string{"SHARDKEEL_API_KEYS": "reader:" + ownKey + ":read"}))

	for token, want := range map[string]int{c.Token: http.StatusOK, ownKey: http.StatusForbidden, "wrong": http.StatusUnauthorized} {
		api, err := client.NewClientWithResponses(c.Gateways[0].URL, client.WithToken(token))
		must(t, err)
		resp, err := api.RunCommandWithBodyWithResponse(t.Context(), "counter", "a", "add", nil, "application/json", strings.NewReader("{}"))
		must(t, err)
		if resp.StatusCode() != want {
			t.Errorf("got %d %s, want %d", resp.StatusCode(), resp.Body, want)
		}
	}

	for _, n := range slices.Concat(c.Gateways, c.Workers, []*skc.Node{c.Redis}) {
		info, err := n.Container.Inspect(t.Context())
		must(t, err)
		for port, bindings := range info.NetworkSettings.Ports {
			for _, b := range bindings {
				if !b.HostIP.IsLoopback() {
					t.Errorf("%s publishes %v on %v", n.NodeName, port, b.HostIP)
				}
			}
		}
	}

	_, err := c.AddWorker(t.Context(), "", map[string]string{"SHARDKEEL_ENTITY_MAX_IDLE": "soon"})
	if err == nil || !strings.Contains(err.Error(), "SHARDKEEL_ENTITY_MAX_IDLE") || len(c.Workers) != 1 {
		t.Errorf("got %d workers and %v, want one and the worker's complaint", len(c.Workers), err)
	}

	// Terminate must cope with whatever a test has done to the containers.
	must(t, c.Gateways[0].Container.Terminate(t.Context()))
	_, err = engine(t).ContainerPause(t.Context(), c.Workers[0].Container.GetContainerID(), docker.ContainerPauseOptions{})
	must(t, err)
	must(t, c.Terminate())
}

func TestFailedStartLeavesNothing(t *testing.T) {
	t.Run("bad setting", func(t *testing.T) {
		cfg := config(t, map[string]string{"SHARDKEEL_ENTITY_MAX_IDLE": "soon"})
		leavesNothing(t)
		if _, err := skc.Start(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "SHARDKEEL_ENTITY_MAX_IDLE") {
			t.Errorf("got %v, want the worker's complaint", err)
		}
	})
	t.Run("deadline", func(t *testing.T) {
		cfg := config(t, nil)
		cfg.Workers = 50 // more than can start in time
		leavesNothing(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := skc.Start(ctx, cfg); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
	})
}
