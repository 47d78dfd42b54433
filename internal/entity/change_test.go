package entity

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/shardkeel/shardkeel/internal/entity/timers"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func TestAChangeHasTheSameEffectAfterEncoding(t *testing.T) {
	change := Change{ID: "a", State: []byte(`{"n":1}`), Answer: call.Reply{Body: []byte("1")}, Effects: &Effects{
		Timers: []timers.Change{{Name: "t", Timer: record.Timer{Name: "t", ID: "i", Input: []byte(`"<"`), Due: 1e13}.Seal()}},
		Sends:  []*record.Message{{ID: "m", From: "a", To: record.Address{Type: "log", ID: "b"}, ReplyTo: "done", Order: "1"}},
		Events: []call.Event{{Name: "e", Data: []byte("2")}},
		Expiry: &Expiry{At: 2e13},
	}}
	var decoded Change
	if err := json.Unmarshal(record.Line(change), &decoded); err != nil {
		t.Fatal(err)
	}
	apply := func(c Change) staged {
		s := &Shard{rt: new(Runtime), typ: &Type{Emits: true, EventHistory: 1}, policy: policies[record.Sharded], token: "token"}
		return s.apply(&entity{id: "a", meta: noMeta}, c)
	}
	// The send and its entry, the event, the meta field and its place in the schedule.
	if direct, again := apply(change), apply(decoded); len(direct.Ops) != 5 || !reflect.DeepEqual(direct, again) {
		t.Errorf("the change stages\n%+v\nand after encoding\n%+v", direct, again)
	}
}
