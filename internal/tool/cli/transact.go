package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/client"
)

func transactCommand() *cobra.Command {
	var key string
	check := func(cmd *cobra.Command, args []string) error {
		if hasBadKey(cmd, key) {
			return errBadKey
		} else if len(args) != 1 {
			return errors.New("give the steps as one argument: JSON, a file, or - for standard input")
		}
		return notEmpty(cmd, args)
	}
	cmd := command("transact JSON | FILE | -", "Run steps on several entities, all or none", check, func(ctx context.Context, c *conn, args []string) error {
		return transact(ctx, c, args[0], key)
	})
	cmd.Example = `  shardkeel transact transfer.json --key transfer-17
  shardkeel transact '{"steps":[
    {"type":"counter","id":"a","method":"add","input":{"by":-5}},
    {"type":"counter","id":"b","method":"add","input":{"by":5}}]}'`
	cmd.ValidArgsFunction = completeJSONFile
	cmd.Flags().StringVar(&key, "key", "", "an idempotency key, with which a repeat takes effect once")
	return cmd
}

func transact(ctx context.Context, c *conn, source, key string) error {
	// A file needs no @, since a transaction is never a bare word.
	if source != "-" && strings.IndexAny(strings.TrimSpace(source), "@{[") != 0 {
		source = "@" + source
	}
	body, err := readInput(ctx, c.in, source)
	if err != nil {
		return usage(err, `Give {"steps":[…]} in single quotes, or a file with that, or - for standard input.`)
	}
	var editors []client.RequestEditorFn
	if key != "" {
		editors = append(editors, client.Idempotent(key))
	}
	err = c.keyedAnswer(c.api.RunTransactionWithBody(ctx, nil, "application/json", bytes.NewReader(body), editors...)) //nolint:bodyclose // answer closes it
	if f, ok := errors.AsType[*failure](err); ok {
		if p, ok := errors.AsType[*client.Problem](f.err); ok && p.Step != nil {
			f.err = fmt.Errorf("%s: %w", nameStep(body, *p.Step), f.err)
		}
	}
	return err
}

// nameStep says which call a step is, as far as the body tells.
func nameStep(body []byte, index int) string {
	var sent struct {
		Steps []struct{ Type, Singleton, ID, Method string }
	}
	name := fmt.Sprint("step ", index)
	if json.Unmarshal(body, &sent) != nil || index < 0 || index >= len(sent.Steps) {
		return name
	}
	s := sent.Steps[index]
	return fmt.Sprintf("%s (%.200s)", name, strings.Join(strings.Fields(s.Type+s.Singleton+" "+s.ID+" "+s.Method), " "))
}
