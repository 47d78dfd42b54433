package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardkeel/shardkeel/internal/tool/backup"
)

func importCommand() *cobra.Command {
	var o backup.ImportOptions
	var checkOnly bool
	var advance uint64
	shards := shardCounts{}
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Make a new cluster from an export",
		Long: `Check an export, and then write it to the Redis at SHARDKEEL_REDIS_URL under
SHARDKEEL_CLUSTER_NAME, which must be unused there. FILE may be - for standard
input, which is first copied to a temporary file.

Workers cannot join until the import has finished. If it is interrupted, run
the same command again.

If workers ran during the export, they went on to issue fencing tokens and
numbers of the built-in sequence. The import advances both beyond those.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, cfg, err := openForBackup(cmd, !checkOnly)
			if err != nil {
				return err
			}
			defer s.Close()
			return withSeekable(cmd.Context(), args[0], func(file *io.SectionReader) (err error) {
				var bar backupBar
				var summary backup.Summary
				o.Shards, o.Durability, o.Progress = shards, cfg.Durability, bar.show
				if cmd.Flags().Changed("advance-tokens") {
					o.AdvanceTokens = &advance
				}
				what := "the file is whole"
				if checkOnly {
					summary, err = backup.Check(cmd.Context(), file, o)
				} else {
					what = fmt.Sprintf("imported the cluster %q", cfg.ClusterName)
					summary, err = backup.Import(cmd.Context(), s, file, o)
				}
				bar.clear()
				if err == nil {
					reportBackup(cmd, what, summary)
				}
				if err == nil && o.Paused && !checkOnly {
					cmd.PrintErrln(`its timers, sends and runs are paused; "shardkeel resume --all" lets them go`)
				}
				return err
			})
		},
	}
	cmd.Flags().Var(shards, "shards", "give a type another shard count; may be repeated")
	cmd.Flags().Uint64Var(&advance, "advance-tokens", 0, "add exactly `N` to the tokens of singletons and built-in locks, and to the built-in sequence")
	cmd.Flags().BoolVar(&o.Paused, "paused", false, "begin with the timers, sends and runs of every type paused")
	cmd.Flags().BoolVar(&checkOnly, "check", false, "only check the file, which needs no Redis")
	return cmd
}

// shardCounts is the value of --shards.
type shardCounts map[string]int

func (shardCounts) String() string { return "" }
func (shardCounts) Type() string   { return "TYPE=N" }

func (c shardCounts) Set(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		name, number, _ := strings.Cut(strings.TrimSpace(pair), "=")
		count, err := strconv.Atoi(number)
		if err != nil {
			return errors.New("write it as TYPE=N, such as counter=1024")
		} else if old, set := c[name]; set && old != count {
			return fmt.Errorf("%q has two counts", name)
		}
		c[name] = count
	}
	return nil
}

// withSeekable lets use read a file twice. What comes from a pipe is copied first.
func withSeekable(ctx context.Context, path string, use func(*io.SectionReader) error) (err error) {
	in := os.Stdin
	if path != "-" {
		in, err = os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = in.Close() }() // only read
	}
	info, err := in.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory; name the file that export wrote", path)
	case info.Mode().IsRegular():
		return use(io.NewSectionReader(in, 0, info.Size()))
	}
	spool, err := os.CreateTemp("", "shardkeel-import-")
	if err != nil {
		return fmt.Errorf("make a temporary file for the input; set TMPDIR to a writable directory: %w", err)
	}
	defer func() { _, _ = spool.Close(), os.Remove(spool.Name()) }()
	// Where an open file can lose its name, even a killed import leaves no copy behind.
	_ = os.Remove(spool.Name())

	// A read of standard input cannot be interrupted, so it is left to end with the program.
	copied := make(chan error, 1)
	go func() { copied <- backup.Spool(spool, in) }()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-copied:
		if err != nil {
			return fmt.Errorf("copy the input to a temporary file in %s: %w", os.TempDir(), err)
		}
	}
	size, err := spool.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return use(io.NewSectionReader(spool, 0, size))
}
