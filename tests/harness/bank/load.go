package bank

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/shardkeel/shardkeel/tests/harness"
)

const (
	clients = 6
	// maxPause, between one client's calls, leaves the cluster most of two cores.
	maxPause = 40 * time.Millisecond
	// Every answer holds whole lists, so after this many transfers a fresh set of wallets takes over.
	transfersPerSet = 150
)

// Seat is where one wallet of each set lies.
type Seat struct {
	Type  string
	Shard int
}

// Spread is six wallets in six shards.
var Spread = []Seat{{Indexed, 0}, {Indexed, 7}, {Plain, 2}, {Plain, 3}, {Plain, 4}, {Plain, 11}}

// Load is transfers among three wallets of a set in any order, with a key and
// without, beside views of the whole set and single calls.
type Load struct {
	*Teller
	// Stop returns once every call has ended.
	Stop  func()
	seats []Seat
}

// Start keeps a load going until its Stop, or the test's end.
func (t *Teller) Start(seed uint64, seats []Seat) *Load {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	l := &Load{Teller: t, seats: seats, Stop: func() { cancel(); wg.Wait() }}
	t.T.Cleanup(l.Stop)
	for client := 1; client <= clients; client++ {
		random := rand.New(rand.NewPCG(seed, uint64(client)))
		wg.Go(func() {
			for ctx.Err() == nil && !t.T.Failed() {
				l.call(client, random)
				time.Sleep(time.Duration(random.Int64N(int64(maxPause))))
			}
		})
	}
	return l
}

func (l *Load) call(client int, random *rand.Rand) {
	wallets := l.set(l.Transfers.Load() / transfersPerSet)
	random.Shuffle(len(wallets), func(i, j int) { wallets[i], wallets[j] = wallets[j], wallets[i] })
	switch n := random.IntN(20); {
	case n < 12:
		a, b := random.IntN(60), random.IntN(60)
		l.Transfer(client, n%2 == 0, wallets[:3], -a-b, a, b)
	case n < 15:
		l.wantZero(wallets, l.View(client, wallets...))
	case n < 17:
		l.touch(client, wallets[0])
	default:
		l.read(client, wallets[0])
	}
}

func (l *Load) set(n int64) (wallets []Wallet) {
	for i, seat := range l.seats {
		wallets = append(wallets, In(seat.Type, seat.Shard, fmt.Sprint("set", n, "-", i)))
	}
	return wallets
}

func (t *Teller) wantZero(wallets []Wallet, found []State) {
	sum := 0
	for _, s := range found {
		sum += s.Cents
	}
	if sum != 0 {
		t.T.Errorf("a view of %v adds up to %d: %+v", wallets, sum, found)
	}
}

// Await waits for n more acknowledged transfers. Each has a deadline of its own, so a slow machine passes and a wedge does not.
func (l *Load) Await(n int64) {
	l.T.Helper()
	for want := l.Transfers.Load() + n; l.Transfers.Load() < want && !l.T.Failed(); {
		had := l.Transfers.Load()
		harness.Eventually(l.T, "another transfer", func(context.Context) error {
			if l.Transfers.Load() == had && !l.T.Failed() {
				return fmt.Errorf("there have been %d", had)
			}
			return nil
		})
	}
	if l.T.Failed() {
		l.T.FailNow()
	}
}

// Audit follows Stop. It requires each set to add up and the index to match, and returns all states.
func (l *Load) Audit() (all []State) {
	l.T.Helper()
	for n := range l.Transfers.Load()/transfersPerSet + 1 {
		all = slices.Concat(all, l.Teller.Audit(l.set(n)...))
	}
	return all
}
