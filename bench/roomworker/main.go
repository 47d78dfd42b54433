// Command roomworker hosts the type whose timers, events and presence the effects and sockets benchmarks measure.
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"strings"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

type room struct {
	// Rings counts the alarms that took effect, and Late is how late the last one ran.
	Rings int           `json:"rings"`
	Late  time.Duration `json:"late"`
}

type stock struct {
	Timers int `json:"timers"`
}

type moment struct {
	At   time.Time `json:"at"`
	Text string    `json:"text,omitempty"`
}

// heap is Count alarms for one room, all due at one time, each with Padding bytes of input more.
type heap struct {
	moment
	First   int  `json:"first"`
	Count   int  `json:"count"`
	Padding int  `json:"padding"`
	Timers  bool `json:"timers"`
}

type word struct {
	N    int       `json:"n"`
	At   time.Time `json:"at"`
	Text string    `json:"text,omitempty"`
}

var (
	rooms = sk.Entity[string, room]("room", sk.Presence())
	view  = sk.View[room](rooms)
	said  = sk.Event[word](rooms, "said")
	fill  = sk.Command[stock, sk.None](rooms, "fill", sk.Public)
	alarm = sk.Command[moment, sk.None](rooms, "alarm", sk.Public)
	pile  = sk.Command[heap, sk.None](rooms, "pile", sk.Public)
	say   = sk.Command[word, sk.None](rooms, "say", sk.Public)
	ring  = sk.Command[moment, sk.None](rooms, "ring")
)

func main() {
	app := sk.NewApp()
	view.Handle(app, func(_ *sk.Turn, r *room) (room, error) { return *r, nil })
	fill.Handle(app, func(t *sk.Turn, _ *room, in stock) (sk.None, error) {
		for i := range in.Timers {
			at := t.Now().Add(time.Hour + rand.N(time.Hour))
			ring.SetTimer(t, fmt.Sprint("pending-", i), sk.At(at), moment{At: at})
		}
		return sk.None{}, nil
	})
	alarm.Handle(app, func(t *sk.Turn, _ *room, in moment) (sk.None, error) {
		ring.SetTimer(t, "alarm", sk.At(in.At), in)
		return sk.None{}, nil
	})
	pile.Handle(app, func(t *sk.Turn, _ *room, in heap) (sk.None, error) {
		each := moment{At: in.At, Text: strings.Repeat("x", in.Padding)}
		for i := range in.Count {
			if in.Timers {
				ring.SetTimer(t, fmt.Sprint(in.First+i), sk.At(in.At), each)
			} else {
				ring.Send(t, rooms.ID(t), each, sk.Delay(in.At.Sub(t.Now())))
			}
		}
		return sk.None{}, nil
	})
	ring.Handle(app, func(_ *sk.Turn, r *room, in moment) (sk.None, error) {
		r.Rings, r.Late = r.Rings+1, time.Since(in.At)
		return sk.None{}, nil
	})
	say.Handle(app, func(t *sk.Turn, _ *room, in word) (sk.None, error) {
		said.Emit(t, in)
		return sk.None{}, nil
	})
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
