package membership

import (
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/record"
)

const (
	beat  = 100 * time.Millisecond
	lease = 5 * time.Second
)

// trial is a judge that watches one other member.
type trial struct {
	judge
	now     time.Time
	members map[string]*record.Member
	dead    bool
}

func newTrial() *trial {
	member := func(uid string) *record.Member {
		return &record.Member{UID: uid, Profile: record.Profile{Heartbeat: beat, Lease: lease}, Standing: record.Standing{Status: record.Up}}
	}
	tr := &trial{now: time.Unix(1e9, 0), members: map[string]*record.Member{"self": member("self"), "other": member("other")}}
	tr.judge = judge{self: "self", interval: beat, gone: func(string, time.Duration) bool { return tr.dead }}
	tr.beat(beat, nil)
	return tr
}

func (tr *trial) beat(after time.Duration, late map[string]int64) bool {
	tr.now = tr.now.Add(after)
	return len(tr.observe(tr.now, tr.members, late)) > 0
}

// beatsUntilDown counts the judge's heartbeats while the other stays silent.
func (tr *trial) beatsUntilDown(t *testing.T) int {
	t.Helper()
	for n := 1; n < 1000; n++ {
		if tr.beat(beat, map[string]int64{"other": 7}) {
			return n
		}
	}
	t.Fatal("the silent member was never downed")
	return 0
}

func TestADeadProcessIsDownAsSoonAsItIsLate(t *testing.T) {
	tr := newTrial()
	tr.dead = true
	if tr.beat(beat, nil) {
		t.Fatal("downed a member that still beats, for its link alone")
	}
	if n := tr.beatsUntilDown(t); n != 1 {
		t.Errorf("down after %d heartbeats, want 1", n)
	}
}

func TestASilentProcessHasItsWholeLease(t *testing.T) {
	// It is first listed when two heartbeats have been missed.
	if n, want := newTrial().beatsUntilDown(t), int(lease/beat)-1; n != want {
		t.Errorf("down after %d heartbeats, want %d", n, want)
	}
}

func TestTimeWithoutOwnHeartbeatsDoesNotCount(t *testing.T) {
	tr := newTrial()
	for range 3 {
		if tr.beat(time.Minute, map[string]int64{"other": 7}) {
			t.Fatal("downed a member for silence during an outage")
		}
	}
	if n := tr.beatsUntilDown(t); time.Duration(n)*beat < lease-4*beat {
		t.Errorf("down %d heartbeats after the outage, want about a lease", n)
	}
}

func TestAHeartbeatClearsTheSilence(t *testing.T) {
	tr := newTrial()
	for i := range int64(500) {
		if tr.beat(beat, map[string]int64{"other": i / 40}) {
			t.Fatal("downed a member that beats within its lease")
		}
	}
}

func TestAMemberIsJudgedByItsOwnInterval(t *testing.T) {
	tr := newTrial()
	tr.members["other"].Heartbeat, tr.dead = time.Second, true
	if n := tr.beatsUntilDown(t); n != 19 {
		t.Errorf("down after %d heartbeats, want 19", n)
	}
}

// Every member's heartbeats are then as far apart as the judge's own.
func TestALateRedisDownsOnlyTheDead(t *testing.T) {
	for _, late := range []time.Duration{300 * time.Millisecond, 1200 * time.Millisecond, 9 * time.Second} {
		for _, dead := range []bool{false, true} {
			tr := newTrial()
			tr.dead = dead
			hear := func(lastBeat int64) bool {
				tr.answered(late)
				return tr.beat(late, map[string]int64{"other": lastBeat})
			}
			// One whose rhythm differs a little is at times seen twice with the same heartbeat.
			for n := range int64(50) {
				if hear(n - n/5) {
					t.Fatalf("late by %s: downed a member that beats", late)
				}
			}
			limit := lease + 5*late
			if dead {
				limit = 3 * late
			}
			for began := tr.now; !hear(100); {
				if tr.now.Sub(began) >= limit {
					t.Fatalf("late by %s, link closed: %t: not down after %s", late, dead, limit)
				}
			}
		}
	}
}

func TestOneLateAnswerIsAnOutage(t *testing.T) {
	tr := newTrial()
	for _, took := range []time.Duration{0, 2 * lease, 0, 0, 0} {
		if tr.answered(took); tr.beat(took+beat, map[string]int64{"other": 7}) {
			t.Fatal("downed a member for silence while Redis was frozen")
		}
	}
}
