package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

var workflowAndID = cobra.MatchAll(cobra.ExactArgs(2), notEmpty)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run", Short: "Start, look at or steer the runs of a workflow",
		Example: `  shardkeel run start checkout c1 @cart.json --wait
  shardkeel run show checkout c1
  shardkeel run signal checkout c1 approve '{"ok":true}'
  shardkeel run retry checkout --status failed --code step_failed`,
		Args: func(*cobra.Command, []string) error {
			return errors.New(`give start, status, show, signal, cancel, kill, resume or retry; "shardkeel call --admin" runs any command of an entity`)
		},
		Run: func(*cobra.Command, []string) {}, // without it, cobra would not check the arguments
	}
	var w runWait
	start := command("start WORKFLOW ID [JSON | @FILE | -]", "Start a run of a public workflow", cobra.MatchAll(cobra.RangeArgs(2, 3), notEmpty, w.check), w.start)
	status := command("status WORKFLOW ID", "Print the status of a public workflow's run", cobra.MatchAll(workflowAndID, w.check), w.status)
	for _, sub := range []*cobra.Command{start, status} {
		sub.Flags().BoolVar(&w.wait, "wait", false, "wait for the run's end")
		sub.Flags().DurationVar(&w.timeout, "timeout", 0, "stop waiting after this time, such as 90s; implies --wait")
	}
	for _, sub := range []*cobra.Command{start, status, showRunCommand()} {
		sub.ValidArgsFunction = complete(workflowNames)
		cmd.AddCommand(sub)
	}
	cmd.AddCommand(steeringCommands()...)
	return cmd
}

// runWait is how long a command waits for a run's end.
type runWait struct {
	wait    bool
	timeout time.Duration
}

func (w *runWait) check(*cobra.Command, []string) error {
	if w.timeout < 0 {
		return errors.New("--timeout is negative")
	}
	return nil
}

func (w *runWait) start(ctx context.Context, c *conn, args []string) error {
	input, err := optionalInput(ctx, c, args[2:])
	if err != nil {
		return err
	}
	raw, err := read[json.RawMessage](c.api.StartRunWithBody(ctx, args[0], args[1], nil, mediaType, bytes.NewReader(input))) //nolint:bodyclose // read closes it
	if err != nil {
		return err
	}
	err = w.report(ctx, c, args, raw)
	if f, ok := errors.AsType[*failure](err); ok && f.problem != nil {
		f.exit, f.advice = exitUnknown, "The run has been started, and only the wait has failed. "+f.advice
	}
	return err
}

func (w *runWait) status(ctx context.Context, c *conn, args []string) error {
	raw, err := read[json.RawMessage](c.api.GetRun(ctx, args[0], args[1], nil)) //nolint:bodyclose // read closes it
	if err != nil {
		return err
	}
	return w.report(ctx, c, args, raw)
}

// report prints a run's status, after any wait.
func (w *runWait) report(ctx context.Context, c *conn, args []string, raw json.RawMessage) error {
	if !w.wait && w.timeout == 0 {
		c.printJSON(raw)
		return nil
	}
	return awaited{
		noun: "run", advice: `It goes on. Wait again, or look at "shardkeel run show".`, going: flow.Going,
		ask: func(ctx context.Context, prefer *string) (*http.Response, error) {
			return c.api.GetRun(ctx, args[0], args[1], &client.GetRunParams{Prefer: prefer})
		},
	}.await(ctx, c, raw, w.timeout)
}
