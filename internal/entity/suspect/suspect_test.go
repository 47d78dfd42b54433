package suspect

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage/memory"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

func process(t *testing.T, data *memory.Data) *Watch {
	w := New(data.Connect(), time.Minute)
	go w.Run(t.Context())
	return w
}

func TestOnlyTheMessageThatKeepsEndingItsProcessIsSetAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := memory.New()
		enter := func(w *Watch, message, want string) func(bool) {
			t.Helper()
			leave, refusal := w.Enter(t.Context(), message, 0)
			if refusal.Code() != want || refusal.Receipt.Final != (want == Code) {
				t.Fatalf("%s got %+v, want %s", message, refusal, want)
			}
			return leave
		}
		first := process(t, data)
		enter(first, "killer", "ok")
		enter(first, "bystander", "ok")

		second := process(t, data)
		enter(second, "killer", "ok")
		enter(second, "bystander", call.CodeBusy)
		enter(second, "newcomer", call.CodeBusy)

		third := process(t, data)
		enter(third, "bystander", "ok")(true)
		// A turn that is refused before its handler runs acquits nobody.
		enter(third, "killer", "ok")(false)
		enter(third, "killer", "ok")

		fourth := process(t, data)
		enter(fourth, "killer", call.CodeUnavailable)
		for _, ended := range []*Watch{first, second, third} {
			ended.store.(*memory.Store).Close()
		}
		time.Sleep(grace)
		enter(fourth, "killer", Code)
		leave := enter(fourth, "bystander", "ok")
		enter(fourth, "newcomer", "ok")(true)
		leave(true)
		fourth.Acquit("killer")
		enter(fourth, "killer", "ok")(true)
	})
}

func TestTheMarkOfAProcessThatIsOnlySlowSetsNothingAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := memory.New()
		var leave func(bool)
		for range maxMarks {
			leave, _ = process(t, data).Enter(t.Context(), "unlucky", 0)
		}
		w := process(t, data)
		if _, refusal := w.Enter(t.Context(), "unlucky", 0); refusal.Err == nil || refusal.Receipt.Final {
			t.Fatalf("with its last run under way it got %+v", refusal)
		}
		leave(true)
		synctest.Wait()
		if _, refusal := w.Enter(t.Context(), "unlucky", 0); refusal.Err != nil {
			t.Error(refusal.Err)
		}
	})
}

func TestAHungSuspectHoldsUpTheOthersOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := memory.New()
		process(t, data).Enter(t.Context(), "hung", 0)
		w := process(t, data)
		w.Enter(t.Context(), "hung", 0)
		time.Sleep(time.Minute)
		if _, refusal := w.Enter(t.Context(), "other", 0); refusal.Err != nil {
			t.Error(refusal.Err)
		}
	})
}

// beforeLastRun returns a process that finds one mark on "killer", and all but the last on another message.
func beforeLastRun(t *testing.T, message string) *Watch {
	data := memory.New()
	process(t, data).Enter(t.Context(), "killer", time.Hour)
	for range maxMarks - 1 {
		process(t, data).Enter(t.Context(), message, time.Hour)
	}
	return process(t, data)
}

func TestALongHandlersLastRunHasNoKnownKillerBesideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := beforeLastRun(t, "long")
		leave, _ := w.Enter(t.Context(), "long", time.Hour)
		time.Sleep(2 * time.Minute)
		enter := func(message, want string) {
			t.Helper()
			if end, refusal := w.Enter(t.Context(), message, 0); refusal.Code() != want {
				t.Errorf("%s got %+v, want %s", message, refusal, want)
			} else if end != nil {
				end(true)
			}
		}
		enter("newcomer", "ok")
		enter("killer", call.CodeBusy)
		leave(true)
		enter("killer", "ok")
	})
}

func TestALastRunDoesNotBeginBesideAKnownKillerThatHasMadeWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := beforeLastRun(t, "bystander")
		if _, refusal := w.Enter(t.Context(), "killer", time.Hour); refusal.Err != nil {
			t.Fatal(refusal.Err)
		}
		time.Sleep(2 * time.Minute)
		if _, refusal := w.Enter(t.Context(), "bystander", time.Hour); refusal.Err != errBusy {
			t.Errorf("beside a message that has a mark, a last run got %v", refusal.Err)
		}
		if _, refusal := w.Enter(t.Context(), "unmarked", time.Hour); refusal.Err != nil {
			t.Errorf("a suspect with no mark got %v", refusal.Err)
		}
	})
}
