package sim

import (
	"fmt"

	sk "github.com/shardkeel/shardkeel"
)

// This is the workers' code of the customers, which are erased, and of the shops, which deal with them.

const customers, shops = "customer", "shop"

func inRegistry(typ string) bool { return typ == customers || typ == shops }

// file is the state of either. A customer's first turn gives it the secret of that life.
type file struct {
	Visit  int    `json:"visit"`
	Secret string `json:"secret,omitempty"`
}

// memo is a note as its handler gets it.
type memo struct {
	Note int `json:"note"`
	// By is the visit that has sent it.
	By int `json:"by,omitempty"`
	// Theirs is a secret of its receiver's, and Mine that of its sender's life.
	Theirs string `json:"theirs,omitempty"`
	Mine   string `json:"mine,omitempty"`
}

// party is one of the two types.
type party struct {
	*sk.Type[string, file]
	take       *sk.CommandMethod[string, file, memo, file]
	replied    *sk.CommandMethod[string, file, sk.Reply[memo, file], file]
	transacted *sk.CommandMethod[string, file, sk.Transacted, file]
}

func declareParty(name string) *party {
	t := sk.Entity[string, file](name, sk.Domain("sim"))
	return &party{t, sk.Command[memo, file](t, "take", sk.Public), sk.Command[sk.Reply[memo, file], file](t, "replied"), sk.Command[sk.Transacted, file](t, "transacted")}
}

var (
	parties  = map[string]*party{customers: declareParty(customers), shops: declareParty(shops)}
	dossier  = sk.Table[string, string](parties[customers].Type, "dossier")
	visited  = sk.Event[string](parties[customers].Type, "visited")
	takeMemo = sk.Message[memo, file](service, "take")
	_        = sk.Index(parties[customers].Type, "by_secret", func(_ string, f *file) []sk.Entry[string, string] {
		return []sk.Entry[string, string]{{Key: f.Secret, Value: f.Secret}}
	})
)

func (p *process) registerCustomers(app *sk.App) {
	w := p.world
	for _, name := range []string{customers, shops} {
		k := parties[name]
		k.take.Handle(app, func(t *sk.Turn, f *file, m memo) (file, error) { return p.visit(t, f, &visit{note: w.note(m)}) })
		k.replied.Handle(app, func(t *sk.Turn, f *file, r sk.Reply[memo, file]) (file, error) {
			return p.visit(t, f, &visit{note: w.note(r.Request).reply, refusal: r.Rejection})
		})
		k.transacted.Handle(app, func(t *sk.Turn, f *file, r sk.Transacted) (file, error) {
			return p.visit(t, f, &visit{note: w.note(firstStep(r.Request)).order.reply, refusal: r.Rejection})
		})
	}
	takeMemo.Handle(app, func(_ *sk.Delivery, _ *struct{}, m memo) (_ file, err error) {
		n := w.note(m)
		w.locked(func() {
			if p.dead() || n.behaviour() != succeeds {
				err = errFailing
			} else {
				n.effects++
			}
		})
		return file{}, err
	})
}

func (w *world) note(m memo) (n *note) {
	w.locked(func() { n = w.notes[m.Note] })
	return n
}

// visit is a turn. A customer's puts its secrets wherever a handler can, in its result and its errors too.
func (p *process) visit(t *sk.Turn, f *file, v *visit) (file, error) {
	w, n := p.world, v.note
	var does behaviour
	var over bool
	w.locked(func() {
		v.number, v.base, v.messageID = len(w.visits), w.visits[f.Visit], t.MessageID()
		w.visits = append(w.visits, v)
		if c := w.customers[n.to]; c != nil && f.Secret == "" {
			f.Secret = w.newSecret(c)
		}
		does, over = n.behaviour(), n.scene.over
		p.checkNotePaused(n, t.Now())
	})
	if f.Visit = v.number; n.to.typ == customers {
		dossier.Put(t, f.Secret+n.secret, f.Secret)
		visited.Emit(t, f.Secret+n.secret)
	}
	if over && n.via == viaTicks {
		t.CancelTimer(n.name())
	}
	for _, child := range n.children {
		child.cause(t, v, f.Secret)
	}
	switch {
	case n.erases && n.forced:
		t.ForceErase()
	case n.erases:
		t.Erase()
	}
	sleep(p.alive, n.takes)
	w.pass(p.alive, func() bool { return p.paused == 0 })
	switch {
	case p.dead() || does == fails:
		return file{}, fmt.Errorf("%w for %s", errFailing, f.Secret)
	case does == rejects:
		return file{}, sk.Reject(409, rejection, f.Secret)
	}
	return *f, nil
}

// cause makes one effect of a visit.
func (n *note) cause(t *sk.Turn, by *visit, secret string) {
	if by.note.erases { // its sends outlast the erasure
		secret = ""
	}
	from, to, delay := parties[by.note.to.typ], parties[n.to.typ], sk.Delay(n.delay)
	m := memo{n.number, by.number, n.secret, secret}
	switch {
	case n.via == viaOrder:
		var steps []sk.Step
		for _, step := range n.steps {
			steps = append(steps, parties[step.to.typ].take.Step(step.to.id, memo{step.number, by.number, step.secret, secret}))
		}
		t.Transact(steps, from.transacted, delay)
	case n.via == viaTimer:
		to.take.SetTimer(t, n.name(), sk.After(n.delay), m)
	case n.via == viaTicks:
		to.take.SetTimer(t, n.name(), sk.Every(n.delay), m)
	case n.via == viaRequest && n.to.isPool():
		takeMemo.Request(t, m, from.replied, delay)
	case n.via == viaRequest:
		to.take.Request(t, n.to.id, m, from.replied, delay)
	case n.to.isPool():
		takeMemo.Send(t, m, delay)
	default:
		to.take.Send(t, n.to.id, m, delay)
	}
}
