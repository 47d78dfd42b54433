package room

import (
	"testing"

	"pgregory.net/rapid"
)

func TestABudgetKeepsItsBoundAndLeavesNobodyWaitingInVain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 1000
		b, claims := NewBudget(size), []*Claim{nil}
		lane := func() Lane {
			return Lane{rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "owner"), rapid.IntRange(0, 1).Draw(t, "depth"), rapid.Bool().Draw(t, "background")}
		}
		for range 60 {
			switch c := rapid.SampledFrom(claims).Draw(t, "claim"); rapid.IntRange(0, 4).Draw(t, "step") {
			case 0:
				c.Release()
			case 1:
				if c != nil {
					c.Hasten(lane())
				}
			case 2:
				c.Surface(0)
			default:
				c, _ = b.Ask(lane(), rapid.IntRange(1, 2*size).Draw(t, "bytes"), func(*Claim) {})
				claims = append(claims, c)
			}
			for _, l := range b.levels {
				if l.held > 2*size || l.held <= size/2 && len(l.turns) > 0 {
					t.Fatalf("%d bytes are held, and %d queues wait", l.held, len(l.turns))
				}
			}
		}
		for _, c := range claims {
			c.Release()
		}
		if !b.Idle() {
			t.Fatal("something is left")
		}
	})
}

func TestOneTypeCannotShutOutAnother(t *testing.T) {
	b := NewBudget(1000)
	for range 10 {
		b.Ask(Lane{Owner: "stuck"}, 500, nil)
	}
	b.Owe("stuck", 5000)
	if _, now := b.Ask(Lane{Owner: "other"}, 500, nil); !now {
		t.Error("it waits")
	}
}

func TestStuckOwnersLeaveRoomForInputs(t *testing.T) {
	for _, size := range []int{0, 1 << 20} {
		in := NewInputs(256 << 20)
		for _, owner := range []string{"a", "b", "c"} {
			for {
				if entry, fits := in.Enter(owner, size); !fits {
					in.Leave(owner, entry)
					break
				}
			}
		}
		if _, fits := in.Enter("other", size); !fits {
			t.Errorf("there is no room for %d bytes", size)
		}
	}
}
