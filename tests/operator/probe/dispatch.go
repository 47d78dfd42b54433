package main

import sk "github.com/shardkeel/shardkeel"

type depotID string

var (
	dispatch = sk.Command[parcel, sk.None](boxes, "dispatch", sk.Public)
	hear     = sk.Command[sk.Reply[parcel, sk.None], sk.None](boxes, "hear")

	depots    = sk.Entity[depotID, box]("depot")
	store     = sk.Command[parcel, sk.None](depots, "store")
	depotView = sk.View[box](depots)

	vans  = sk.Service[struct{}]("van")
	drive = sk.Message[parcel, sk.None](vans, "drive")

	// No worker hosts this type.
	lose = sk.Command[parcel, sk.None](sk.Entity[string, box]("nowhere"), "lose")
)

// hostDispatch has a box pass a parcel on in the way that the parcel's To names.
func hostDispatch(app *sk.App) {
	dispatch.Handle(app, func(t *sk.Turn, _ *box, p parcel) (sk.None, error) {
		switch p.To {
		case "depot":
			store.Send(t, "d", p)
		case "van":
			drive.Send(t, p)
		case "nowhere":
			lose.Request(t, "n", p, hear)
		case "timer":
			accept.SetTimer(t, "now", sk.After(0), p)
		}
		return sk.None{}, nil
	})
	hear.Handle(app, func(_ *sk.Turn, b *box, r sk.Reply[parcel, sk.None]) (sk.None, error) {
		b.Sum += int64(r.Rejection.Status)
		return sk.None{}, nil
	})
}

func hostDepot(app *sk.App) {
	store.Handle(app, func(_ *sk.Turn, b *box, p parcel) (sk.None, error) {
		if p.N < 0 {
			return sk.None{}, errBroken
		}
		b.Sum += p.N
		return sk.None{}, nil
	})
	depotView.Handle(app, func(_ *sk.Turn, b *box) (box, error) { return *b, nil })
	drive.Handle(app, func(*sk.Delivery, *struct{}, parcel) (sk.None, error) { return sk.None{}, errBroken })
	vans.Pool(app, sk.PoolConfig{Size: 1}, nil)
}
