package cli

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/shardkeel/shardkeel/client/admin"
)

// operation is an admin request about one thing.
type operation func(*admin.Client, context.Context, string, ...admin.RequestEditorFn) (*http.Response, error)

// operate does an operation on the thing with the name. subject is the word for that name in JSON.
func (c *conn) operate(ctx context.Context, action, subject, name string, do operation) error {
	if _, err := read[json.RawMessage](do(c.admin, ctx, name)); err != nil { //nolint:bodyclose // read closes it
		return err
	}
	c.show(map[string]string{"action": action, subject: name}, []any{"Accepted: " + action + " " + name})
	return nil
}
