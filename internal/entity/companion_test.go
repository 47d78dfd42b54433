package entity

import (
	"testing"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestACommandThatAttendsGetsAnAnnouncementOrElseItsOwnResult(t *testing.T) {
	run(t, func(r *rig) {
		r.typ.Methods["attend"] = Method{Kind: call.Command, Run: func(t *Turn, _ []byte) ([]byte, []byte, error) {
			t.Attend()
			return []byte("{}"), []byte("own"), nil
		}}
		r.typ.Methods["announce"] = Method{Kind: call.Command, Run: func(t *Turn, _ []byte) ([]byte, []byte, error) {
			t.Announce(t.Input)
			return nil, nil, nil
		}}
		r.withEvents()
		waiting := func(e *call.Envelope) { e.Wait = true }
		r.send("a", "attend", "").gives("own")

		attending := r.send("a", "attend", "", waiting).waits()
		r.send("a", "announce", "1")
		attending.gives("1")

		attending = r.send("a", "attend", "", waiting).waits()
		pass(commandAttends)
		attending.gives("own")

		// It has committed, so its caller must not be told to send it again.
		attending = r.send("a", "attend", "", waiting).waits()
		r.shard.Drain(r.t.Context())
		attending.gives("own")
	})
}
