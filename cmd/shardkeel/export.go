package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/shardkeel/shardkeel/internal/backup"
	"github.com/shardkeel/shardkeel/internal/certs"
	"github.com/shardkeel/shardkeel/internal/config"
	"github.com/shardkeel/shardkeel/internal/store"
)

func exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export FILE",
		Short: "Write a cluster's data to a file",
		Long: `Write the catalog, states, timers, pending sends, events, dead letters and
de-duplication records to a JSON Lines file. FILE may be - for standard output.

The cluster is SHARDKEEL_CLUSTER_NAME in the Redis at SHARDKEEL_REDIS_URL.
While workers run, entities are read at different moments, so after an import a
send may be lost or take effect twice. Stop the workers for a consistent export.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, name, err := openForBackup(cmd)
			if err != nil {
				return err
			}
			defer s.Close()
			var bar backupBar
			var summary backup.Summary
			export := func(out io.Writer) (err error) {
				defer bar.clear()
				summary, err = backup.Export(cmd.Context(), s, out, backup.ExportOptions{Cluster: name, Progress: bar.show, OnLive: func(workers int) {
					cmd.PrintErrf("warning: the cluster has live workers (%d); stop them first for a consistent export\n", workers)
				}})
				return err
			}
			if args[0] == "-" {
				err = export(cmd.OutOrStdout())
			} else {
				err = replaceFile(args[0], export)
			}
			if err == nil {
				reportBackup(cmd, fmt.Sprintf("exported the cluster %q", name), summary)
			}
			return err
		},
	}
}

// replaceFile leaves path as it was unless write succeeds.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		// A rename would put a file in the place of a pipe or a device.
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*") // mode 0600
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	// This makes the rename durable, on the systems that can sync a directory.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}

// openForBackup returns the store that the environment names, and the cluster's name.
func openForBackup(cmd *cobra.Command) (*store.Store, string, error) {
	env, log := config.Environ(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	env.WarnUnknown(log)
	cfg, err := config.LoadWorker(env)
	if err != nil {
		return nil, "", err
	}
	files, err := certs.Open(cfg.RedisFiles(), log)
	if err != nil {
		return nil, "", err
	}
	s, err := store.OpenTLS(cfg.RedisURL, cfg.ClusterName, files)
	if err == nil && cfg.Durability == config.DurabilityReplica {
		s.RequireReplica(log)
	}
	return s, cfg.ClusterName, err
}

// reportBackup writes to standard error, since standard output may be the export.
func reportBackup(cmd *cobra.Command, what string, s backup.Summary) {
	cmd.PrintErrf("%s: %s\n", what, s.Counts)
	if s.Running {
		cmd.PrintErrln("warning: this export was made while workers ran, so it is not of one moment; after an import a send may be lost or take effect twice")
	}
	if s.Damaged > 0 {
		cmd.PrintErrf("warning: values that could not be read were copied as they are (%d); their lines have \"damaged\":true\n", s.Damaged)
	}
}

// backupBar draws one bar for each phase, if standard error is a terminal.
// A bar that cannot be drawn is no reason to stop, so its errors are dropped.
type backupBar struct {
	phase string
	bar   *progressbar.ProgressBar
}

func (b *backupBar) show(phase string, done, total int64) {
	if phase != b.phase {
		b.clear()
		if b.phase = phase; total > 0 && term.IsTerminal(int(os.Stderr.Fd())) {
			b.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(phase),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
	}
	if b.bar != nil {
		_ = b.bar.Set64(done)
	}
}

func (b *backupBar) clear() {
	if b.bar != nil {
		_, b.bar = b.bar.Clear(), nil
	}
}
