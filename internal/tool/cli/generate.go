package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/internal/tool/typescript"
)

// GenerateCommand returns the command that writes the JavaScript client's types.
func GenerateCommand() *cobra.Command {
	var out string
	cmd := command("generate [FILE | -]", "Write TypeScript types for the JavaScript client", cobra.MatchAll(cobra.MaximumNArgs(1), notEmpty),
		func(ctx context.Context, c *conn, args []string) error { return generate(ctx, c, args, out) })
	cmd.Long = "Write TypeScript types for the JavaScript client, from the OpenAPI document of\nthe gateway at SHARDKEEL_URL, or from a saved one."
	cmd.Example = `  shardkeel generate --out src/api.ts
  go run ./worker --openapi | shardkeel generate - --out src/api.ts`
	cmd.ValidArgsFunction = completeJSONFile
	cmd.Flags().StringVarP(&out, "out", "o", "", "the file to write, in place of standard output")
	return cmd
}

func generate(ctx context.Context, c *conn, args []string, out string) error {
	document, err := openAPIDocument(ctx, c, args)
	if err != nil {
		return err
	}
	types, err := typescript.Generate(document)
	if err != nil {
		return usage(fmt.Errorf("read the document: %w", err), "Give what a gateway has at /openapi.json, or set SHARDKEEL_URL to its public address.")
	}
	if out == "" {
		c.print(types)
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(out), 0o755); err != nil {
		return err
	}
	return os.WriteFile(out, []byte(types), 0o644)
}

func openAPIDocument(ctx context.Context, c *conn, args []string) ([]byte, error) {
	if len(args) == 0 {
		return read[json.RawMessage](c.api.GetOpenAPI(ctx)) //nolint:bodyclose // read closes it
	}
	source := args[0]
	if source != "-" {
		source = "@" + source
	}
	document, err := readInput(ctx, c.in, source)
	if err != nil {
		return nil, usage(err, "Give a file with a gateway's /openapi.json, or - for standard input.")
	}
	return document, nil
}
