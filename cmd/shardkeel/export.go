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

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/storage/redis"
	"github.com/shardkeel/shardkeel/internal/tool/backup"
	"github.com/shardkeel/shardkeel/internal/tool/doctor"
)

const mostMaxSaved = 1 << 40

func exportCommand() *cobra.Command {
	var maxSaved string
	cmd := &cobra.Command{
		Use:   "export FILE",
		Short: "Write a cluster's data to a file",
		Long: `Write the catalog, states, rows, index entries, timers, pending sends, events,
dead letters and de-duplication records to a JSON Lines file. FILE may be - for
standard output.

The cluster is SHARDKEEL_CLUSTER_NAME in the Redis at SHARDKEEL_REDIS_URL.
The file is of one moment, also while workers run. Their commits wait briefly as
the export begins, and Redis then keeps the values that they replace until the
export has read them.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var limit config.Bytes
			if cmd.Flags().Changed("max-saved") {
				if err := limit.UnmarshalText([]byte(maxSaved)); err != nil {
					return fmt.Errorf("--max-saved: %w", err)
				} else if limit < 1 || limit > mostMaxSaved {
					return errors.New("--max-saved is from 1 byte to 1TiB")
				}
			}
			s, cfg, err := openForBackup(cmd, false)
			if err != nil {
				return err
			}
			defer s.Close()
			var bar backupBar
			var summary backup.Summary
			export := func(out io.Writer) (err error) {
				defer bar.clear()
				summary, err = backup.Export(cmd.Context(), s, out, backup.ExportOptions{
					Cluster: cfg.ClusterName, Progress: bar.show, MaxSaved: int64(limit),
					OnLive: func(workers int, held time.Duration) {
						cmd.PrintErrf("the cluster has live workers (%d); their commits were held for %s\n", workers, held.Round(100*time.Microsecond))
					},
				})
				return err
			}
			if args[0] == "-" {
				err = export(cmd.OutOrStdout())
			} else {
				err = replaceFile(args[0], export)
			}
			if err == nil {
				reportBackup(cmd, fmt.Sprintf("exported the cluster %q", cfg.ClusterName), summary)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&maxSaved, "max-saved", "", "let Redis keep `SIZE` of replaced values for the export (default 256MiB, or half of its free memory)")
	return cmd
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
	err = write(f)
	if err == nil {
		err = f.Sync()
	}
	err = errors.Join(err, f.Close())
	if err == nil {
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

// openForBackup returns the store that the environment names, and the settings.
// For a command that stores data, it obeys SHARDKEEL_DURABILITY.
func openForBackup(cmd *cobra.Command, stores bool) (*redis.Store, config.Worker, error) {
	env, log := config.Environ(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	env.WarnUnknown(log)
	cfg, err := config.LoadWorker(env)
	if err != nil {
		return nil, cfg, err
	}
	s, err := redis.OpenWith(cfg.Client, log)
	if err == nil && stores {
		doctor.SetDurability(s, cfg.Durability, log)
	}
	return s, cfg, err
}

// reportBackup writes to standard error, since standard output may be the export.
func reportBackup(cmd *cobra.Command, what string, s backup.Summary) {
	cmd.PrintErrf("%s: %s\n", what, s.Counts)
	if s.Advance > 0 {
		cmd.PrintErrf("tokens advance by %d\n", s.Advance)
	}
	if s.Running && s.Format == 1 {
		cmd.PrintErrln("warning: this export of format 1 was made while workers ran, so it is not of one moment; after an import a send may be lost or take effect twice")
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
		b.phase = phase
		if total > 0 && term.IsTerminal(int(os.Stderr.Fd())) {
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
