// Package cli is the commands of the shardkeel program that talk to a gateway.
package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

// The exit codes, which docs/cli.md promises to scripts.
const (
	exitFailed = 1 + iota
	// ExitUsage is for wrong arguments, input or settings.
	ExitUsage
	exitRefused
	exitUnreachable
	exitUnknown
)

// failure is an error with its exit code and the next step to take.
type failure struct {
	exit   int
	err    error
	advice string
	// problem is the gateway's answer, if it gave one.
	problem []byte
}

func (f *failure) Error() string {
	return strings.TrimSpace(plain(f.err.Error()) + "\n" + plain(f.advice))
}

func usage(err error, advice string) error {
	return &failure{exit: ExitUsage, err: err, advice: advice}
}

// ExitCode is the program's exit code after a command that ran and gave err.
func ExitCode(err error) int {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.exit
	}
	return exitFailed
}

// Help describes the commands' settings.
func Help() string {
	// These commands export no telemetry, which the last paragraph is about.
	help, _, _ := strings.Cut(config.Help(config.CLI{}), "\nTraces and metrics")
	return strings.Replace(help, "Settings,", "Settings of the commands that talk to a gateway,", 1)
}

// Commands returns the commands.
func Commands() []*cobra.Command {
	commands := append(memberCommands(),
		statusCommand(), typesCommand(), listCommand(), getCommand(), callCommand(), transactCommand(), watchCommand(), asyncCommand(),
		findCommand(), indexesCommand(), rowsCommand(), messagesCommand(), heldCommand(), deadLettersCommand(),
		workflowsCommand(), runsCommand(), runCommand(), consumersCommand())
	for _, cmd := range commands {
		cmd.PersistentFlags().Bool("json", false, "print JSON, for scripts")
		cmd.SetHelpTemplate(cmd.HelpTemplate() + "\n" + Help())
	}
	return commands
}

func command(use, short string, args cobra.PositionalArgs, run func(context.Context, *conn, []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: args, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := connect(cmd)
			if err != nil {
				return err
			}
			err = run(cmd.Context(), c, args)
			if f, ok := errors.AsType[*failure](err); ok && c.json && f.problem != nil {
				c.printJSON(f.problem)
			}
			return cmp.Or(err, c.writeErr)
		},
	}
}

// optional leaves an empty parameter out of a request.
func optional[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
