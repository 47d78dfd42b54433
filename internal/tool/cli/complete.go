package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

// completeTimeout is as long as a shell may hang on a tab.
const completeTimeout = 2 * time.Second

// complete offers names for the first arguments, and nothing if the gateway does not
// answer. Each function is for one argument, and is given those before it.
func complete(names ...func(context.Context, *conn, []string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		c, err := connect(cmd)
		if err != nil || len(args) >= len(names) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completeTimeout)
		defer cancel()
		return slices.DeleteFunc(names[len(args)](ctx, c, args), func(name string) bool {
			return !strings.HasPrefix(name, begun) || !shellSafe.MatchString(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func memberNames(ctx context.Context, c *conn, _ []string) (names []string) {
	list, _ := c.members(ctx)
	for _, m := range list.Members {
		names = append(names, m.Name)
	}
	return names
}

func typeNames(ctx context.Context, c *conn, _ []string) (names []string) {
	list, _ := c.types(ctx)
	for _, t := range list.Types {
		names = append(names, t.Name)
	}
	return names
}

// callableNames leaves out the types that workflows are made of.
func callableNames(ctx context.Context, c *conn, args []string) []string {
	return slices.DeleteFunc(typeNames(ctx, c, args), flow.Own)
}

func workflowNames(ctx context.Context, c *conn, args []string) (names []string) {
	for _, typ := range typeNames(ctx, c, args) {
		if name, is := flow.Name(typ); is {
			names = append(names, name)
		}
	}
	return names
}

func signalNames(ctx context.Context, c *conn, args []string) []string {
	list, _ := c.workflows(ctx)
	for _, w := range list.Workflows {
		if w.Name == args[0] {
			return w.Signals
		}
	}
	return nil
}

func indexNames(ctx context.Context, c *conn, args []string) (names []string) {
	list, _ := c.indexes(ctx, args[0])
	for _, x := range list.Indexes {
		if x.Public {
			names = append(names, x.Name)
		}
	}
	return slices.Compact(names)
}

// tableNames has nothing after a type's name alone, which is no singleton's.
func tableNames(ctx context.Context, c *conn, args []string) (names []string) {
	stored, _ := c.stored(ctx, args)
	for _, t := range stored.Tables {
		names = append(names, t.Name)
	}
	return names
}

func timerNames(ctx context.Context, c *conn, args []string) (names []string) {
	stored, _ := c.stored(ctx, args)
	for _, t := range stored.Timers {
		names = append(names, t.Name)
	}
	return names
}

// shellSafe keeps out the names that a shell's completion script might expand.
var shellSafe = regexp.MustCompile(`^[\w.-]+$`)

// completeJSONFile completes a command's only argument.
func completeJSONFile(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return []string{"json"}, cobra.ShellCompDirectiveFilterFileExt
}
