package watch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/presence"
)

func TestASecondMoveKeepsTheOthersForTwoSecondsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &room{}
		from := func(life string, keys ...string) {
			answer := &presence.Answer{Whole: true, Cursor: presence.Cursor{Life: life}}
			for _, key := range keys {
				answer.Changes.Set = append(answer.Changes.Set, presence.Member{Key: key, Data: []byte("0")})
			}
			r.follow(answer)
		}
		from("first", "ann", "bob", "left")
		time.Sleep(time.Minute)
		from("second", "ann", "bob") // one has left during the move
		time.Sleep(doubtTime + 100*time.Millisecond)
		from("third", "ann") // bob's gateway is a moment behind
		if _, listed := r.list.Get("bob"); !listed {
			t.Error("bob, who never left, is gone with the first answer of the new owner")
		}
	})
}
