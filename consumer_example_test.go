package shardkeel_test

import (
	"log"

	sk "github.com/shardkeel/shardkeel"
)

func ExampleConsumer() {
	type Parcel struct{ City string }
	parcels := sk.Entity[string, Parcel]("parcel")
	delivered := sk.Event[string](parcels, "delivered")

	app := sk.NewApp()
	sk.Consumer(app, "tracking", parcels.OnChanges(func(b *sk.Batch[string, Parcel]) error {
		for c := range b.Changes() {
			if c.State != nil {
				log.Println(c.ID, "is in", c.State.City)
			}
			events, err := delivered.In(c.Events)
			if err != nil {
				return err
			}
			for _, e := range events {
				log.Println(c.ID, "was taken by", e.Data)
			}
		}
		return nil
	}))
}
