package cli

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client/admin"
)

// operation is an admin request about one thing.
type operation func(*admin.Client, context.Context, string, ...admin.RequestEditorFn) (*http.Response, error)

// operationCommand makes an operation on the thing that its one argument names. subject is the word for that argument.
func operationCommand(name, subject, short string, do operation) *cobra.Command {
	return command(name+" "+strings.ToUpper(subject), short, cobra.MatchAll(cobra.ExactArgs(1), notEmpty), func(ctx context.Context, c *conn, args []string) error {
		if _, err := read[json.RawMessage](do(c.admin, ctx, args[0])); err != nil { //nolint:bodyclose // read closes it
			return err
		}
		c.show(map[string]string{"action": name, subject: args[0]}, []any{"Accepted: " + name + " " + args[0]})
		return nil
	})
}
