package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completeTimeout is as long as a shell may hang on a tab.
const completeTimeout = 2 * time.Second

// complete offers names for the first argument, and nothing if the gateway does not answer.
func complete(names func(context.Context, *conn) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		c, err := connect(cmd)
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completeTimeout)
		defer cancel()
		return slices.DeleteFunc(names(ctx, c), func(name string) bool {
			return !strings.HasPrefix(name, begun) || !shellSafe.MatchString(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func memberNames(ctx context.Context, c *conn) (names []string) {
	list, _ := c.members(ctx)
	for _, m := range list.Members {
		names = append(names, m.Name)
	}
	return names
}

func typeNames(ctx context.Context, c *conn) (names []string) {
	list, _ := c.types(ctx)
	for _, t := range list.Types {
		names = append(names, t.Name)
	}
	return names
}

// shellSafe keeps out the names that a shell's completion script might expand.
var shellSafe = regexp.MustCompile(`^[\w.-]+$`)
