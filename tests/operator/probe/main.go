// Command probe is a worker whose entities leave timers, waiting messages and dead letters behind.
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

type box struct {
	Open bool  `json:"open"`
	Sum  int64 `json:"sum"`
}

type parcel struct {
	To string `json:"to"`
	N  int64  `json:"n"`
}

var (
	boxes  = sk.Entity[string, box]("box", sk.TTL(time.Hour))
	open   = sk.Command[sk.None, sk.None](boxes, "open", sk.Public)
	post   = sk.Command[parcel, sk.None](boxes, "post", sk.Public)
	remind = sk.Command[parcel, sk.None](boxes, "remind", sk.Public)
	accept = sk.Command[parcel, sk.None](boxes, "accept")
	put    = sk.Command[parcel, int64](boxes, "put", sk.Public)
	view   = sk.View[box](boxes)

	office = sk.Singleton[box]("office")
	mail   = sk.SingletonCommand[parcel, sk.None](office, "mail", sk.Public)
)

var errBroken = errors.New("the parcel is broken")

func add(_ *sk.Turn, b *box, p parcel) (int64, error) {
	if p.N < 0 {
		return 0, errBroken
	} else if !b.Open {
		return 0, sk.Reject(http.StatusConflict, "shut", "open the box first")
	}
	b.Sum += p.N
	return b.Sum, nil
}

func main() {
	app := sk.NewApp()
	open.Handle(app, func(_ *sk.Turn, b *box, _ sk.None) (sk.None, error) {
		b.Open = true
		return sk.None{}, nil
	})
	send := func(t *sk.Turn, _ *box, p parcel) (sk.None, error) {
		accept.Send(t, p.To, p)
		return sk.None{}, nil
	}
	post.Handle(app, send)
	mail.Handle(app, send)
	remind.Handle(app, func(t *sk.Turn, _ *box, p parcel) (sk.None, error) {
		accept.SetTimer(t, "hourly", sk.Every(time.Hour), p)
		accept.SetTimer(t, "soon", sk.After(time.Millisecond), p)
		return sk.None{}, nil
	})
	accept.Handle(app, func(t *sk.Turn, b *box, p parcel) (sk.None, error) {
		_, err := add(t, b, p)
		return sk.None{}, err
	})
	put.Handle(app, add)
	hostDispatch(app)
	if os.Getenv("PROBE_DEPOT") != "" {
		hostDepot(app)
	}
	view.Handle(app, func(_ *sk.Turn, b *box) (box, error) { return *b, nil })

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := app.Run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}
