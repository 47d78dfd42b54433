package entity

import (
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestOneEntityCannotUseUpItsShardsCommits(t *testing.T) {
	run(t, func(r *rig) {
		r.committer.LimitBytes(64 << 10)
		r.send("hot", "add", strings.Repeat("a", 1<<10)).reply()
		r.send("quiet", "add", "a").reply()
		r.store.set(stalling)
		var refused *pending
		for range 32 {
			refused = r.send("hot", "view", "")
		}
		if code := refused.reply().Code(); code != call.CodeBusy {
			t.Errorf("the entity whose answers fill the shard's limit got %s", code)
		}
		quiet, cold := r.send("quiet", "add", "b").waits(), r.send("cold", "add", "c").waits()
		r.store.set(healthy)
		if quiet.reply().Err != nil || cold.reply().Err != nil {
			t.Errorf("its neighbours got %v and %v", quiet.reply().Err, cold.reply().Err)
		}
	})
}
