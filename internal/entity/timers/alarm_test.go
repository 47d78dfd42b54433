package timers

import (
	"reflect"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

func TestAnAlarmSparesWhatChangedWhileItScanned(t *testing.T) {
	a, delays := NewAlarms(4)
	now := time.UnixMilli(1000)
	delays.Scan(now)
	delays.Step(now, storage.Ranged{})
	if _, due := a.Scan(now); !due {
		t.Fatal("a new alarm does not scan")
	}
	a.Expect([]record.Op{record.Schedule("k:a\tnew", 5000), record.Unschedule("q:cancelled"), record.Schedule("x:a", 900)})
	due := a.Step(now, storage.Ranged{Names: []string{"k:a\tnew", "k:a\told", "q:cancelled", "q:due", "x:a"}, Total: 5})
	if want := (Due{[]record.Op{record.Delete("k:a\told"), record.Unschedule("k:a\told")}, []record.Entry{"due"}}); !reflect.DeepEqual(due, want) {
		t.Errorf("got %+v, want %+v", due, want)
	}
	if _, due := a.Scan(now); due || a.Check() != nil {
		t.Errorf("it scans while an entity waits: %t, %v", due, a.Check())
	}
	if id := a.Take(); id != "a" {
		t.Fatalf("%q is woken", id)
	}
	if scan, _ := a.Scan(now); scan.Limit != 5 {
		t.Errorf("the next scan reads %d names, want a page past the one attended to", scan.Limit)
	}
	if a.Step(now, storage.Ranged{Names: []string{"x:a"}, Total: 1, Next: 5000}); a.Waiting() || a.Next() != 5000 {
		t.Errorf("the entity is woken twice: %t; the next scan is at %d", a.Waiting(), a.Next())
	}
}

func TestTimersAreNotScannedPastADelayedSendThatIsStillToBeReleased(t *testing.T) {
	a, delays := NewAlarms(1)
	now := time.UnixMilli(1000)
	for _, found := range []storage.Ranged{{Names: []string{"q:a"}, Total: 2}, {Names: []string{"q:b"}, Total: 1, Next: record.DelayedBand + 1500}} {
		if _, due := a.Scan(now); due {
			t.Fatal("the timers go first")
		}
		delays.Scan(now)
		delays.Step(now, found)
	}
	if scan, due := a.Scan(time.UnixMilli(2000)); !due || scan.Max != 1499 {
		t.Errorf("the timers' scan is due: %t, and reaches %d", due, scan.Max)
	}
}
