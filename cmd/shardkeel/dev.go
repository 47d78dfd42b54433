package main

import (
	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/internal/tool/dev"
)

func devCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster on this machine",
		Long: `Run a gateway, three workers with the built-in types, and a store, until Ctrl-C.

The store is the Redis that SHARDKEEL_REDIS_URL names, if it is set. Otherwise it
is a redis-server from the PATH, or without one it is embedded. Either keeps its
data in ./.shardkeel/, even if it is killed, and a folder stays with its store.

SHARDKEEL_ADMIN_ADDR is the gateway's. The workers are numbered after
SHARDKEEL_NODE_NAME, and each takes a free port on SHARDKEEL_LINK_ADDR's host.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return dev.Run(cmd.Context(), cmd.OutOrStdout())
		},
	}
}
