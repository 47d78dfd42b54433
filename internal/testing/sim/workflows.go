package sim

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// This is the workers' code of the workflows, and of the tills and the card provider that they use.

const (
	tills = "till"
	// keepRuns outlasts any copy of a start, which would otherwise make a second run.
	keepRuns       = 12 * time.Second
	chargeAttempts = 3
	price          = 10
	// lastNumber ends a tally.
	lastNumber = -1
)

// till has goods or money. It starts at zero, and refuses only a move that says so.
type till struct {
	Moves []move `json:"moves,omitempty"`
}

type move struct {
	Sale   string `json:"sale"`
	Step   string `json:"step"`
	Amount int    `json:"amount"`
	// Key is the message's id, which the till fills in.
	Key string `json:"key,omitempty"`
}

// cart is a checkout's input. The run's id is that of its sale.
type cart struct {
	Stock, Boxes, Wallet, Shop string
	// Patience is the wait for approval. Packing is how long the child takes, and Promised the timer that it races.
	Patience, Packing, Promised int64
}

// receipt is what a checkout has learnt from its steps.
type receipt struct {
	// Charge is the number that the provider gave to one attempt.
	Charge int
	Late   bool
}

var (
	tillType = sk.Entity[string, till](tills, sk.Domain("sim"))
	book     = sk.Command[move, sk.None](tillType, "book")

	checkout = sk.Workflow[cart, receipt]("checkout", sk.Public, sk.Runs{Keep: keepRuns, StepsAtOnce: 4})
	approve  = sk.Signal[bool](checkout, "approve", sk.Public)
	parcel   = sk.Workflow[cart, sk.None]("parcel", sk.Runs{Keep: keepRuns, Shards: 1})
	tally    = sk.Workflow[[]int, []int]("tally", sk.Public, sk.Runs{Keep: keepRuns, Shards: 1})
	count    = sk.Signal[int](tally, "count", sk.Public)

	errRefused  = sk.Reject(http.StatusConflict, string(refused), "the checkout was not approved")
	errDeclined = sk.Reject(http.StatusPaymentRequired, string(declined), "the card is declined")
	errPoor     = sk.Reject(http.StatusConflict, string(poor), "the wallet does not hold that much")

	tirelessly = sk.Retry{Attempts: 1000, Longest: time.Second}
)

func (p *process) registerWorkflows(app *sk.App) {
	book.Handle(app, p.book)
	checkout.Handle(app, p.checkout)
	parcel.Handle(app, pack)
	tally.Handle(app, keepTally)
}

func (p *process) book(t *sk.Turn, s *till, m move) (_ sk.None, err error) {
	p.world.pass(p.alive, func() bool { return p.paused == 0 })
	p.world.locked(func() { err = p.world.sales[m.Sale].admit(m) })
	m.Key = t.MessageID()
	s.Moves = append(s.Moves, m)
	return sk.None{}, err
}

// bookStep moves an amount in a step.
func bookStep(w *sk.Flow, step, till string, amount int) error {
	_, err := book.Do(w, step, till, move{Sale: w.ID(), Step: step, Amount: amount})
	return err
}

func pay(w *sk.Flow, step, from, to string) error {
	_, err := w.Transact(step, book.Step(from, move{Sale: w.ID(), Step: step, Amount: -price}), book.Step(to, move{Sale: w.ID(), Step: step, Amount: price}))
	return err
}

func (p *process) checkout(w *sk.Flow, c cart) (r receipt, err error) {
	if err := bookStep(w, "take", c.Stock, -1); err != nil {
		return r, err
	}
	w.Undo("take", func(w *sk.Flow) error { return bookStep(w, "put back", c.Stock, 1) })
	if err := p.detour(w, c); err != nil {
		return r, err
	}
	err = pay(w, "pay", c.Wallet, c.Shop)
	w.Undo("pay", func(w *sk.Flow) error { return pay(w, "refund", c.Shop, c.Wallet) })
	if err != nil {
		return r, err
	}
	if r.Charge, err = p.charge(w); err != nil {
		return r, err
	}
	if ok, err := approve.Await(w, "approval", time.Duration(c.Patience), sk.LastChance); err != nil || !ok {
		return r, cmp.Or(err, errRefused)
	}

	packed := parcel.Go(w, "parcel", w.ID(), c)
	w.Undo("parcel", func(w *sk.Flow) error { return bookStep(w, "take apart", c.Boxes, 1) })
	first, err := w.First("race", packed, w.Timer("promise", time.Duration(c.Promised)))
	if err = cmp.Or(err, w.All(packed)); err != nil {
		return r, err
	}
	r.Late = first == 1
	_, err = p.outside(w, "confirm", tirelessly, func(s *sale, _ sk.Attempt) (int, error) {
		s.confirm(r)
		return 0, nil
	})
	return r, err
}

// detour is a step that every other version of the code has, in the place of another. So a deploy adds one and removes one.
func (p *process) detour(w *sk.Flow, c cart) error {
	if p.code%2 == 0 {
		w.Dropped("screen")
		return bookStep(w, "note", c.Shop, 0)
	}
	w.Dropped("note")
	_, err := p.outside(w, "screen", tirelessly, func(*sale, sk.Attempt) (int, error) { return 0, nil })
	return err
}

func (p *process) charge(w *sk.Flow) (int, error) {
	number, err := p.outside(w, "charge", sk.Retry{Attempts: chargeAttempts}, (*sale).charge)
	w.Undo("charge", func(w *sk.Flow) error {
		key := w.KeyOf("charge")
		_, err := p.outside(w, "void", tirelessly, func(s *sale, _ sk.Attempt) (int, error) {
			s.charges[key] = false
			return 0, nil
		})
		return err
	})
	return number, err
}

// outside is a step whose work is done under the lock, halfway through the time that it takes.
func (p *process) outside(w *sk.Flow, step string, retry sk.Retry, do func(*sale, sk.Attempt) (int, error)) (int, error) {
	id, world := w.ID(), p.world
	return sk.Run(w, step, func(ctx context.Context, a sk.Attempt) (result int, err error) {
		world.locked(func() {
			world.sales[id].attempted(step, a)
			p.checkStepPaused(id, step, a.Key())
		})
		way := world.roll(0, callTimeout/4)
		if !sleep(ctx, way) || !world.pass(p.alive, func() bool { return p.paused == 0 }) || p.dead() {
			return 0, errFailing
		}
		world.locked(func() { result, err = do(world.sales[id], a) })
		if !sleep(ctx, way) {
			return 0, errFailing
		}
		return result, err
	}, retry)
}

func pack(w *sk.Flow, c cart) (sk.None, error) {
	if err := bookStep(w, "box", c.Boxes, -1); err != nil {
		return sk.None{}, err
	}
	w.Undo("box", func(w *sk.Flow) error { return bookStep(w, "unbox", c.Boxes, 1) })
	return sk.None{}, w.Sleep("packing", time.Duration(c.Packing))
}

// keepTally collects numbers. It continues as a new run after every few waits, and first sleeps, so that some are unread by then.
func keepTally(w *sk.Flow, numbers []int) ([]int, error) {
	if err := w.Sleep("nap", 300*time.Millisecond); err != nil {
		return nil, err
	}
	for i := range 3 {
		next := count.Next(w, fmt.Sprint("number ", i))
		first, err := w.First(fmt.Sprint("wait ", i), next, w.Timer(fmt.Sprint("lull ", i), 400*time.Millisecond))
		if err != nil {
			return nil, err
		} else if first == 1 {
			continue
		}
		n, err := next.Get()
		if err != nil || n == lastNumber {
			return numbers, err
		}
		numbers = append(numbers, n)
	}
	return nil, tally.Continue(numbers)
}
