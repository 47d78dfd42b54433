//go:build unix

package backup_test

import (
	"context"
	"syscall"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

func TestAnExportThatStoodStillFails(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	redis := redistest.Start(t)
	c, _ := startBank(t, redis.URL, 4)
	frozen := stallExport(t, redis, c)
	must(t, frozen.Process.Signal(syscall.SIGSTOP))
	harness.Eventually(t, "the marks to go", func(context.Context) error { return remains(redis, "#export") })
	must(t, frozen.Process.Signal(syscall.SIGCONT))
	_, err := frozen.finish()
	wantError(t, err, "stood still")
}
