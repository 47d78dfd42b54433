package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
	"github.com/shardkeel/shardkeel/internal/process/pause"
)

const (
	// longestWait keeps each request of a wait within the patience of common proxies.
	longestWait = 20 * time.Second
	// pauseBetweenWaits keeps a gateway that answers at once from being asked without rest.
	pauseBetweenWaits = 250 * time.Millisecond
)

func asyncCommand() *cobra.Command {
	const operands = " {TYPE ID | SINGLETON} MESSAGE_ID"
	args := cobra.MatchAll(cobra.RangeArgs(2, 3), notEmpty)
	var timeout time.Duration
	wait := command("wait"+operands, "Wait for an async command's end, and print its status", args, func(ctx context.Context, c *conn, args []string) error {
		return awaitCommand(ctx, c, args, timeout)
	})
	wait.Flags().DurationVar(&timeout, "timeout", 0, "stop waiting after this time, such as 90s; 0 for never")

	cmd := &cobra.Command{
		Use: "async", Short: "Look at, wait for or cancel a command that was called with --async or --delay",
		Example: `  shardkeel call counter a add '{"by":2}' --delay 10s    # prints the message_id
  shardkeel async wait counter a MESSAGE_ID`,
		Args: func(*cobra.Command, []string) error { return errors.New("give status, wait or cancel") },
		Run:  func(*cobra.Command, []string) {}, // without it, cobra would not check the arguments
	}
	cmd.AddCommand(
		command("status"+operands, "Print an async command's status", args, func(ctx context.Context, c *conn, args []string) error {
			return c.answer(c.status(ctx, args, 0)) //nolint:bodyclose // answer closes it
		}),
		wait,
		command("cancel"+operands, "Keep an async command from running", args, cancelCommand))
	for _, sub := range cmd.Commands() {
		sub.ValidArgsFunction = complete(typeNames)
	}
	return cmd
}

func (c *conn) status(ctx context.Context, args []string, wait time.Duration) (*http.Response, error) {
	params := client.GetMessageParams{Prefer: new(fmt.Sprintf("wait=%d", wait/time.Second))}
	if len(args) == 2 {
		return c.api.GetSingletonMessage(ctx, args[0], args[1], (*client.GetSingletonMessageParams)(&params))
	}
	return c.api.GetMessage(ctx, args[0], args[1], args[2], &params)
}

// awaitCommand asks until the command has ended. Once it has had an answer, it outlasts a gateway that is away.
func awaitCommand(ctx context.Context, c *conn, args []string, timeout time.Duration) error {
	if timeout < 0 {
		return usage(errors.New("--timeout is negative"), "Give a duration, such as 90s, or 0 for no limit.")
	}
	raw, err := read[json.RawMessage](c.status(ctx, args, 0)) //nolint:bodyclose // read closes it
	if err != nil {
		return err
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var status client.CommandStatus
	for rest := time.Duration(0); ; rest = pauseBetweenWaits {
		if err := json.Unmarshal(raw, &status); err != nil {
			return lost(fmt.Errorf("read the answer: %w", err), false, "Check SHARDKEEL_URL.")
		}
		if status.Status != client.CommandStagePending || !pause.For(ctx, rest) {
			break
		}
		later, err := read[json.RawMessage](c.status(ctx, args, min(longestWait, c.timeout/2))) //nolint:bodyclose // read closes it
		if err == nil {
			raw = later
		} else if ExitCode(err) != exitUnreachable {
			return err
		}
	}
	c.printJSON(raw)
	switch {
	case status.Status == client.CommandStageDone:
		return nil
	case status.Status == client.CommandStagePending:
		return &failure{exit: exitUnknown, err: errors.New("the command has not ended"), advice: "It may still run. Wait again, or cancel it."}
	case status.Problem != nil:
		return &failure{exit: exitRefused, err: status.Problem}
	}
	return &failure{exit: exitRefused, err: fmt.Errorf("the command's status is %s", status.Status)}
}

//nolint:bodyclose // read closes it
func cancelCommand(ctx context.Context, c *conn, args []string) (err error) {
	if len(args) == 2 {
		_, err = read[json.RawMessage](c.api.CancelSingletonMessage(ctx, args[0], args[1]))
	} else {
		_, err = read[json.RawMessage](c.api.CancelMessage(ctx, args[0], args[1], args[2]))
	}
	if err == nil {
		c.show(map[string]string{"status": "cancelled"}, []any{"Cancelled: it never runs."})
	}
	return err
}
