package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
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
			return c.answer(c.status(ctx, args, nil)) //nolint:bodyclose // answer closes it
		}),
		wait,
		command("cancel"+operands, "Keep an async command from running", args, cancelCommand))
	for _, sub := range cmd.Commands() {
		sub.ValidArgsFunction = complete(callableNames)
	}
	return cmd
}

func (c *conn) status(ctx context.Context, args []string, prefer *string) (*http.Response, error) {
	params := client.GetMessageParams{Prefer: prefer}
	if len(args) == 2 {
		return c.api.GetSingletonMessage(ctx, args[0], args[1], (*client.GetSingletonMessageParams)(&params))
	}
	return c.api.GetMessage(ctx, args[0], args[1], args[2], &params)
}

func awaitCommand(ctx context.Context, c *conn, args []string, timeout time.Duration) error {
	if timeout < 0 {
		return errNegativeTimeout
	}
	raw, err := read[json.RawMessage](c.status(ctx, args, nil)) //nolint:bodyclose // read closes it
	if err != nil {
		return err
	}
	return awaited{
		noun: "command", advice: "It may still run. Wait again, or cancel it.",
		going: func(status string) bool { return status == string(client.CommandStagePending) },
		ask:   func(ctx context.Context, prefer *string) (*http.Response, error) { return c.status(ctx, args, prefer) },
	}.await(ctx, c, raw, timeout)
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
