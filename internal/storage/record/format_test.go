package record

import (
	"reflect"
	"testing"
)

// What this file expects is the stored format. A change to it strands the data
// that users have, and needs a new Format.

func TestShardOf(t *testing.T) {
	// The published XXH64 vectors.
	for id, sum := range map[string]uint64{
		"":    0xef46db3751d8e999,
		"a":   0xd24ec4f1a98c6e5b,
		"abc": 0x44bc2cf5ad770999,
		"Call me Ishmael. Some years ago--never mind how long precisely-": 0x02a2e85470d6fd96,
	} {
		for _, shards := range []int{1, 7, 256, 1000} {
			if got, want := ShardOf(id, shards), int(sum%uint64(shards)); got != want {
				t.Errorf("ShardOf(%q, %d) = %d, want %d", id, shards, got, want)
			}
		}
	}
}

func TestShapesAreNamedAsStored(t *testing.T) {
	got := encode(spaceRecord{1, 1, LocalPersistent, 2, "t"}) + SingletonLock("p")
	if want := `{"shards":1,"state_version":1,"shape":"local_persistent","generation":2,"first_name":"t"}singleton/p`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMessageHasOnePlace(t *testing.T) {
	cart := Address{Type: "cart", ID: "bob"}
	for _, c := range []struct {
		message Message
		want    Op
	}{
		{Message{To: cart, Order: Stamp(36), Input: []byte("{}")}, Append("ecart\tbob\tann\t000000000010\t1\t2")},
		{Message{To: cart, Due: 36}, Schedule("q:ecart\tbob\tann\t000000000rs0\t1\t0", 1_000_000_000_000_036)},
		{Message{To: cart, Done: true, Age: 35}, Append("fcart\tbob\tann\t00000000000z\t1\t0")},
		{Message{To: cart, Died: 5}, Schedule("d:ann\t1", -5)},
		{Message{To: Address{Type: "chief", Singleton: true}, Order: Stamp(1)}, Append("echief\t\tann\t000000000001\t1\t0")},
		{Message{To: Address{Type: "mail", ID: "a\t%09", Service: true}, Order: Stamp(1)}, Append("smail\ta%09%2509\tann\t000000000001\t1\t0")},
	} {
		m := c.message
		m.ID, m.From = "1", "ann"
		if got := m.Index(); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%+v has the place %+v, want %+v", m, got, c.want)
		}
		if e := m.Entry(); e.To() != m.To || e.Field() != "m:ann\t1" || e.Bytes() != len(m.Input) || e.Done() != m.Done {
			t.Errorf("%q does not stand for %+v", e, m)
		}
	}
}
