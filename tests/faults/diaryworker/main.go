// Command diaryworker hosts diaries, which write down every call, timer and send
// that takes effect. So one that is lost, repeated or overtaken shows.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/program"
)

type diary struct {
	Entries []string `json:"entries,omitempty"`
	// Told counts the sends to each other diary.
	Told map[string]int `json:"told,omitempty"`
}

type entry struct {
	Text string `json:"text"`
}

type timer struct {
	Name string    `json:"name"`
	At   time.Time `json:"at,omitzero"`
	Text string    `json:"text,omitempty"`
}

type telling struct {
	To    string `json:"to"`
	Times int    `json:"times"`
}

var (
	diaries  = sk.Entity[string, diary]("diary")
	view     = sk.View[diary](diaries)
	noted    = sk.Event[entry](diaries, "noted")
	note     = sk.Command[entry, sk.None](diaries, "note", sk.Public)
	plan     = sk.Command[timer, sk.None](diaries, "plan", sk.Public)
	cancel   = sk.Command[timer, sk.None](diaries, "cancel", sk.Public)
	doom     = sk.Command[entry, sk.None](diaries, "doom", sk.Public)
	exit     = sk.Command[sk.None, sk.None](diaries, "exit")
	exiter   = sk.Service[struct{}]("exiter")
	exitPool = sk.Message[sk.None, sk.None](exiter, "exit")
	tell     = sk.Command[telling, sk.None](diaries, "tell", sk.Public)
)

func main() {
	program.Main("diaryworker", "The worker of the fault tests of effects.", config.Help(config.Worker{}), func(ctx context.Context) error {
		app := sk.NewApp()
		view.Handle(app, func(_ *sk.Turn, d *diary) (diary, error) { return *d, nil })
		note.Handle(app, func(t *sk.Turn, d *diary, in entry) (sk.None, error) {
			d.Entries = append(d.Entries, in.Text)
			noted.Emit(t, in)
			return sk.None{}, nil
		})
		plan.Handle(app, func(t *sk.Turn, _ *diary, in timer) (sk.None, error) {
			note.SetTimer(t, in.Name, sk.At(in.At), entry{in.Text})
			return sk.None{}, nil
		})
		cancel.Handle(app, func(t *sk.Turn, _ *diary, in timer) (sk.None, error) {
			t.CancelTimer(in.Name)
			return sk.None{}, nil
		})
		tell.Handle(app, handleTell)
		handleExits(app)
		return app.Run(ctx)
	})
}

// handleTell numbers the sends to each receiver from 1.
func handleTell(t *sk.Turn, d *diary, in telling) (sk.None, error) {
	if d.Told == nil {
		d.Told = map[string]int{}
	}
	for range in.Times {
		d.Told[in.To]++
		note.Send(t, in.To, entry{fmt.Sprint(diaries.ID(t), " ", d.Told[in.To])})
	}
	return sk.None{}, nil
}

// handleExits lets a diary set a timer or make a send whose handler ends the process, beside sends that are harmless.
func handleExits(app *sk.App) {
	const fuse = 200 * time.Millisecond
	doom.Handle(app, func(t *sk.Turn, _ *diary, by entry) (sk.None, error) {
		switch by.Text {
		case "timer":
			exit.SetTimer(t, "fuse", sk.Every(fuse), sk.None{})
		case "send":
			exit.Send(t, "victim", sk.None{}, sk.Delay(fuse))
		default:
			exitPool.Send(t, sk.None{}, sk.Delay(fuse))
		}
		for i := range 20 {
			note.Send(t, fmt.Sprint("bystander-", i), by, sk.Delay(fuse))
		}
		return sk.None{}, nil
	})
	exit.Handle(app, func(*sk.Turn, *diary, sk.None) (sk.None, error) { return end() })
	exitPool.Handle(app, func(*sk.Delivery, *struct{}, sk.None) (sk.None, error) { return end() })
	exiter.Pool(app, sk.PoolConfig{Size: 1}, nil)
}

func end() (sk.None, error) {
	os.Exit(3)
	return sk.None{}, nil
}
