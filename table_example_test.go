package shardkeel_test

import (
	"context"
	"fmt"
	"log"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

func ExampleTable() {
	type Meter struct{ Units int64 }
	type Reading struct {
		ID    string `json:"id"`
		Units int64  `json:"units"`
	}
	meter := sk.Entity[string, Meter]("meter")
	history := sk.Table[int64, Reading](meter, "history")
	seen := sk.Table[string, sk.None](meter, "seen", sk.RowTTL(30*24*time.Hour))

	sk.DefineCommand(meter, "record", sk.NoResult(func(t *sk.Turn, m *Meter, in Reading) error {
		if _, again := seen.Get(t, in.ID); !again {
			seen.Put(t, in.ID, sk.None{})
			history.Append(t, in)
			m.Units += in.Units
		}
		return nil
	}), sk.Public)
	sk.DefineQuery(meter, "latest", sk.NoInput(func(t *sk.Turn, _ *Meter) (latest []Reading, _ error) {
		for _, reading := range history.Scan(t, sk.Range[int64]{Reverse: true, Limit: 10}) {
			latest = append(latest, reading)
		}
		return latest, nil
	}), sk.Public)
}

func ExampleIndex() {
	type Loan struct {
		Reader string
		Due    time.Time
	}
	loan := sk.Entity[string, Loan]("loan")
	byDue := sk.Index(loan, "by_due", func(_ string, l *Loan) []sk.Entry[time.Time, string] {
		return []sk.Entry[time.Time, string]{{Key: l.Due, Value: l.Reader}}
	})

	ctx := context.Background()
	cluster, err := sk.Connect(ctx)
	if err != nil {
		log.Fatal(err)
	}
	overdue := sk.Range[time.Time]{To: new(time.Now())}
	for more := true; more; more = overdue.Cursor != "" {
		page, err := byDue.Find(ctx, cluster, overdue)
		if err != nil {
			log.Fatal(err)
		}
		for _, item := range page.Items {
			fmt.Println(item.Value, "should have returned", item.ID, "by", item.Key)
		}
		overdue.Cursor = page.Cursor
	}
}
