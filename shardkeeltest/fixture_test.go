package shardkeeltest_test

import (
	"errors"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/shardkeeltest"
)

const day = 24 * time.Hour

type (
	probeID   string
	sessionID string
	draftID   string
)

// A probe's "do" runs whatever the test has put in its script.
var (
	probe   = sk.Entity[probeID, int]("probe", sk.Prefix("stored"), sk.Role("lab"), sk.Deletable(), sk.EventHistory(4))
	do      = sk.Command[sk.None, sk.None](probe, "do", sk.Public)
	note    = sk.Command[string, sk.None](probe, "note")
	replied = sk.Command[sk.Reply[string, string], sk.None](probe, "replied")
	noted   = sk.Event[string](probe, "noted")

	desk  = sk.Singleton[int]("desk")
	file  = sk.SingletonCommand[string, string](desk, "file")
	filed = sk.SingletonEvent[string](desk, "filed")

	mailer = sk.Service[struct{}]("mailer")
	mail   = sk.Message[string, string](mailer, "mail")

	session = sk.Entity[sessionID, int]("session", sk.TTL(day))
	touch   = sk.Command[sk.None, int](session, "touch")

	draft = sk.Entity[draftID, int]("draft", sk.Local(), sk.Persistent())
	save  = sk.Command[sk.None, int](draft, "save")
)

// lab is what a test shares with its handlers.
type lab struct {
	*shardkeeltest.Kit
	t      *testing.T
	script func(*sk.Turn)
	// outage is what the mailer answers.
	outage      error
	mailed      []string
	stops, runs atomic.Int32
}

func count(_ *sk.Turn, n *int, _ sk.None) (int, error) {
	*n++
	return *n, nil
}

func (l *lab) register(app *sk.App) {
	do.Handle(app, func(t *sk.Turn, _ *int, _ sk.None) (sk.None, error) {
		l.script(t)
		return sk.None{}, nil
	})
	note.Handle(app, func(t *sk.Turn, _ *int, text string) (sk.None, error) {
		if text == "bad" {
			return sk.None{}, sk.Reject(409, "bad_note", "no")
		}
		noted.Emit(t, text+t.Now().UTC().Format(" Jan 2 15:04:05"))
		return sk.None{}, nil
	})
	replied.Handle(app, func(t *sk.Turn, _ *int, r sk.Reply[string, string]) (sk.None, error) {
		if r.Rejection != nil {
			r.Result = r.Rejection.Code
		}
		noted.Emit(t, r.Result)
		return sk.None{}, nil
	})
	probe.OnStop(app, func(*sk.Turn, *int) error {
		l.stops.Add(1)
		return nil
	})
	file.Handle(app, func(t *sk.Turn, _ *int, text string) (string, error) {
		filed.Emit(t, text)
		return "filed " + text, nil
	})
	desk.Background(app, func(b *sk.Background) error {
		l.runs.Add(1)
		<-b.Context().Done()
		return nil
	})
	mail.Handle(app, func(d *sk.Delivery, _ *struct{}, text string) (string, error) {
		l.mailed = append(l.mailed, d.MessageID())
		return "mailed " + text, l.outage
	})
	mailer.Pool(app, sk.PoolConfig{Size: 1}, nil)
	touch.Handle(app, count)
	save.Handle(app, count)
}

func inLab(t *testing.T, test func(*testing.T, *lab), options ...sk.Option) {
	t.Parallel()
	l := new(lab)
	shardkeeltest.Run(t, l.register, func(t *testing.T, k *shardkeeltest.Kit) {
		l.Kit, l.t = k, t
		test(t, l)
	}, options...)
}

// turn runs script as a turn of the probe "p".
func (l *lab) turn(script func(*sk.Turn)) {
	l.t.Helper()
	l.script = script
	if _, err := do.Call(l.t.Context(), l.Cluster(), "p", sk.None{}); err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) wantNotes(id string, want ...string) {
	l.t.Helper()
	equal(l.t, "the notes of "+id, shardkeeltest.Events(l.Kit, noted, id), want)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func code(err error) string {
	if e, ok := errors.AsType[*sk.Error](err); ok {
		return e.Code
	}
	return ""
}
