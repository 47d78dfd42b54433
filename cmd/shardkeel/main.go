// Command shardkeel is Shardkeel's command line.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/program"
	"github.com/shardkeel/shardkeel/internal/tool/cli"
	"github.com/shardkeel/shardkeel/internal/tool/dev"
)

func main() {
	ctx, stop := program.Context()
	// An error that comes before a command runs is one of usage.
	root, ran := rootCommand(), false
	root.PersistentPreRun = func(*cobra.Command, []string) { ran = true }
	cmd, err := root.ExecuteContextC(ctx)
	stop()
	if err == nil {
		return
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.CommandPath(), err)
	if !ran {
		fmt.Fprintf(os.Stderr, "Run \"%s --help\" for usage.\n", cmd.CommandPath())
		os.Exit(cli.ExitUsage)
	}
	os.Exit(cli.ExitCode(err))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "shardkeel",
		Short:         "Shardkeel gives every id one owner in a cluster, and makes its answers durable.",
		Version:       config.BuildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("shardkeel {{.Version}}\n")
	root.SetHelpTemplate(root.HelpTemplate() + `{{if not .HasParent}}` + "\n" + cli.Help() + `{{end}}` +
		`{{if or (not .HasParent) (eq .Name "dev")}}` + "\n" + dev.Help() + `{{end}}`)
	root.AddCommand(devCommand(), exportCommand(), importCommand(), doctorCommand(), forgetReplicasCommand())
	root.AddCommand(initCommand())
	root.AddCommand(cli.Commands()...)
	return root
}
