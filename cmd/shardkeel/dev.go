package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/internal/tool/dev"
)

func devCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dev [PACKAGE]",
		Short: "Run a whole cluster on this machine, with your worker",
		Long: `Run a gateway, three workers with the built-in types, and a store, until Ctrl-C.

PACKAGE is the folder or import path of your worker's main package. It is built
and run with the settings that it needs, and again when its source changes. The
last good build serves until a new one has joined, and the data is kept.

The store is the Redis that SHARDKEEL_REDIS_URL names, if it is set. Otherwise it
is a redis-server from the PATH, or without one it is embedded. Either keeps its
data in ./.shardkeel/, even if it is killed, and a folder stays with its store.

SHARDKEEL_ADMIN_ADDR is the gateway's. The workers are numbered after
SHARDKEEL_NODE_NAME, and each takes a free port on SHARDKEEL_LINK_ADDR's host.`,
		Example: "  shardkeel dev\n  shardkeel dev .\n  shardkeel dev ./cmd/worker",
		Args: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "") {
				return errors.New(`PACKAGE is empty; give a folder such as "."`)
			}
			return cobra.MaximumNArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			pkg := ""
			if len(args) > 0 {
				pkg = args[0]
			}
			return dev.Run(cmd.Context(), pkg, cmd.OutOrStdout())
		},
	}
}
