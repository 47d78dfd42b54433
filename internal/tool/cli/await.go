package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// longestWait keeps each request of a wait within the patience of common proxies.
	longestWait = 20 * time.Second
	// pauseBetweenWaits keeps a gateway that answers at once from being asked without rest.
	pauseBetweenWaits = 250 * time.Millisecond
)

var errNegativeTimeout = usage(errors.New("--timeout is negative"), "Give a duration, such as 90s, or 0 for no limit.")

// awaited is an async command, a run or a delivery to a consumer, whose end is waited for.
type awaited struct {
	// advice is for one that has not ended in time.
	noun, advice string
	going        func(status string) bool
	ask          func(ctx context.Context, prefer *string) (*http.Response, error)
}

// await goes on from a first status until the end, and prints the last. It outlasts a gateway that is away.
func (a awaited) await(ctx context.Context, c *conn, raw json.RawMessage, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	prefer := fmt.Sprintf("wait=%d", min(longestWait, c.timeout/2)/time.Second)
	var last struct {
		Status  string
		Problem *client.Problem
	}
	for rest := time.Duration(0); ; rest = pauseBetweenWaits {
		if err := json.Unmarshal(raw, &last); err != nil {
			return lost(fmt.Errorf("read the answer: %w", err), false, "Check SHARDKEEL_URL.")
		}
		if !a.going(last.Status) || !pause.For(ctx, rest) {
			break
		}
		later, err := read[json.RawMessage](a.ask(ctx, &prefer)) //nolint:bodyclose // read closes it
		if err == nil {
			raw = later
		} else if ExitCode(err) != exitUnreachable {
			return err
		}
	}
	c.printJSON(raw)
	switch {
	case last.Status == call.Done:
		return nil
	case a.going(last.Status):
		return &failure{exit: exitUnknown, err: fmt.Errorf("the %s has not ended", a.noun), advice: a.advice}
	case last.Problem != nil:
		return &failure{exit: exitRefused, err: last.Problem}
	}
	return &failure{exit: exitRefused, err: fmt.Errorf("the %s's status is %s", a.noun, last.Status)}
}
