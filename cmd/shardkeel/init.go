package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/tool/scaffold"
)

const initNextSteps = `Wrote a worker project. Next, in %s:

%s    go test ./...
    shardkeel dev .    # runs the worker, and again at each change

Then, in another terminal:

    curl -d '{"cents":100}' localhost:8080/v1/entities/wallet/alice/add
`

func initCommand() *cobra.Command {
	options := scaffold.Options{Version: config.BuildVersion()}
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Start a worker project",
		Long: `Write a worker with one entity type, a test, a Dockerfile and a README into DIR,
which must be new or empty.`,
		Example: "  shardkeel init shop --module example.com/shop --sdk ~/src/shardkeel",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := scaffold.Write(cmd.Context(), args[0], options); err != nil {
				return err
			}
			tidy := ""
			if options.SDK == "" {
				tidy = "    go mod tidy        # fetches the SDK; --sdk uses a checkout instead\n"
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), initNextSteps, args[0], tidy)
			return err
		},
	}
	cmd.Flags().StringVar(&options.Module, "module", "", "the module's `path` (default example.com/ and DIR's name)")
	cmd.Flags().StringVar(&options.SDK, "sdk", "", "build against the checkout of Shardkeel at this `path`")
	return cmd
}
