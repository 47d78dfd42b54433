package transactions

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

func TestResultsThatAreTooDeepTogetherChangeNothing(t *testing.T) {
	b := newBank()
	nest := sk.DefineCommand(b.wallet, "nest", func(_ *sk.Turn, _ *money, depth int) (json.RawMessage, error) {
		return json.RawMessage(strings.Repeat("[", depth) + strings.Repeat("]", depth)), nil
	})
	b.test(t, func(t *testing.T, _ *shardkeeltest.Kit) {
		failedAt(t, b.try(nest.Step("a", 9989), b.add.Step("z", money{1})), -1, 413, "nested")
		b.has(map[string]int{})
	})
}

func TestWhatItsOwnHoldsLeaveNoRoomForIsTooLarge(t *testing.T) {
	b := newBank()
	big := sk.Entity[otherID, string]("big")
	grow := sk.DefineCommand(big, "grow", sk.Bare(func(_ *sk.Turn, s *string) error { *s = strings.Repeat("x", 4_000_000); return nil }))
	b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
		var steps []sk.Step
		for n := range 35 {
			steps = append(steps, grow.Step(otherID(fmt.Sprintf("%02d", n)), sk.None{}))
		}
		failedAt(t, b.try(steps...), 33, 413, "change fewer at once")
		equal(t, "what is stored or held", len(k.Entities(big))+len(k.Held()), 0)
	}, func(app *sk.App) { app.Host(big) })
}

func TestStepsWithNoTimeOfTheirOwnShareOne(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"a", "z"} {
		t.Run(id, func(t *testing.T) {
			b := newBank()
			slow := b.declareSlow()
			b.test(t, func(t *testing.T, k *shardkeeltest.Kit) {
				plain := b.do(id, func(t *sk.Turn) { work(t, 4*time.Second) })
				steps := []sk.Step{b.add.Step("m", money{1}), plain, slow.Step(id, time.Minute), plain, slow.Step(id, time.Minute)}
				b.alone("s", func(t *sk.Turn) { t.Transact(steps, b.settled) })
				k.Advance(time.Hour)
				ok(t, b.oneReply().Err())

				b.alone("s", func(t *sk.Turn) { t.Transact(append(steps, plain), b.settled) })
				k.Advance(time.Hour)
				failedAt(t, b.oneReply().Err(), 5, 410, "did not finish")
			})
		})
	}
}
