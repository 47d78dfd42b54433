package remote

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

// scriptedTurn is a turn of the kind workflow or step.
type scriptedTurn struct {
	Kind, ID string
	Run      struct {
		Steps   map[string]json.RawMessage
		Undoing string
		Attempt struct {
			Step, Key string
			Number    int
		}
	}
}

// hostRuns starts a gateway and a worker for an endpoint with the workflow "w", whose turns a function answers.
func hostRuns(t *testing.T, reply func(context.Context, scriptedTurn) string, env ...string) *harness.Cluster {
	server := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body := `{"protocol":1,"workflows":[{"name":"w","public":true,"shards":1}],"services":[{"name":"mail","methods":{"send":{}}}]}`
		if req.Method == http.MethodPost {
			var turn scriptedTurn
			_ = json.NewDecoder(req.Body).Decode(&turn)
			body = reply(req.Context(), turn)
		}
		_, _ = io.WriteString(w, body)
	}))
	return harness.New(t, redistest.Start(t), settings(server.URL, append(env, "SHARDKEEL_BUILTINS=none")...)...).Up(1, 1)
}

// charging is the reply of a function that charges, names the undo "refund", and then fails.
func charging(turn scriptedTurn) string {
	const charge = `{"op":"run","name":"charge"},{"op":"undo","name":"charge"},{"op":"get","name":"charge"}`
	const refund = `{"op":"undoing","name":"charge"},{"op":"run","name":"refund"},{"op":"get","name":"refund"}`
	switch steps := turn.Run.Steps; {
	case steps["charge"] == nil:
		return did(`"waits":true`, charge)
	case turn.Run.Undoing == "":
		return did(`"rejection":{"status":409,"code":"refused"}`, charge)
	case steps["refund"] == nil:
		return did(`"waits":true`, charge, refund)
	}
	return did(`"result":null`, charge, refund)
}
