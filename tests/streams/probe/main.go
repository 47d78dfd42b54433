// Command probe is a worker whose entity and singleton emit what they are told.
package main

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	sk "github.com/shardkeel/shardkeel"
)

type (
	roomID    string
	scratchID string
	tally     struct {
		Lines int `json:"lines"`
	}
	door struct {
		Tally  tally  `json:"tally"`
		Banned string `json:"banned"`
	}
	speech struct {
		Text  string `json:"text,omitempty"`
		Times int    `json:"times"`
	}
	line struct {
		N    int    `json:"n"`
		Text string `json:"text,omitempty"`
	}
)

func main() {
	app := sk.NewApp()
	view := func(_ *sk.Turn, s *tally) (tally, error) { return *s, nil }

	room := sk.Entity[roomID, tally]("room", sk.Deletable(), sk.EventHistory(100), sk.Presence())
	sk.Command[speech, tally](room, "say", sk.Public).Handle(app, say(sk.Event[line](room, "said").Emit))
	sk.View[tally](room).Handle(app, view)

	hall := sk.Singleton[tally]("hall")
	sk.SingletonCommand[speech, tally](hall, "say", sk.Public).Handle(app, say(sk.SingletonEvent[line](hall, "said").Emit))
	sk.SingletonView[tally](hall).Handle(app, view)

	// A club refuses whoever was last named in a ban.
	club := sk.Singleton[door]("club", sk.Presence())
	said := sk.SingletonEvent[line](club, "said")
	sk.SingletonCommand[speech, tally](club, "say", sk.Public).Handle(app, func(t *sk.Turn, d *door, in speech) (tally, error) {
		return say(said.Emit)(t, &d.Tally, in)
	})
	sk.SingletonCommand[speech, tally](club, "ban", sk.Public).Handle(app, func(_ *sk.Turn, d *door, in speech) (tally, error) {
		d.Banned = in.Text
		return d.Tally, nil
	})
	club.Authorize(app, func(t *sk.Turn, d *door, _ string) error {
		if d.Banned != "" && d.Banned == t.Caller() {
			return sk.Reject(http.StatusForbidden, "forbidden", "banned")
		}
		return nil
	})

	scratch := sk.Entity[scratchID, tally]("scratch", sk.Local())
	sk.Command[speech, tally](scratch, "say", sk.Public).Handle(app, say(func(*sk.Turn, line) {}))
	sk.View[tally](scratch).Handle(app, view)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := app.Run(ctx)
	stop()
	if err != nil {
		slog.Error("the probe failed", "error", err)
		os.Exit(1)
	}
}

func say(emit func(*sk.Turn, line)) func(*sk.Turn, *tally, speech) (tally, error) {
	return func(t *sk.Turn, s *tally, in speech) (tally, error) {
		if in.Times < 1 {
			return tally{}, sk.Reject(http.StatusConflict, "silent", "say it at least once")
		}
		for range in.Times {
			s.Lines++
			emit(t, line{s.Lines, in.Text})
		}
		return *s, nil
	}
}
