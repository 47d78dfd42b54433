package sim

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/storage/record"
)

// books is the ledger of the accounts. All of this file runs under the world's lock.
type books struct {
	// revisions and postings have each at its number. There is none at zero.
	revisions []*revision
	postings  []*posting
	accounts  map[string]*account
	// entries has each index entry that has been stored, by its name.
	entries map[string]item
}

func newBooks() books {
	return books{revisions: []*revision{nil}, postings: []*posting{nil}, accounts: map[string]*account{}, entries: map[string]item{}}
}

// revision is the model of an account as one run of a command or a hook has left it.
type revision struct {
	number int
	// base is nil for an absent account.
	base   *revision
	order  order
	state  accountState
	tables [len(tableNames)]tableModel
	// expires is when the account does, or zero.
	expires int64
	// stored is the ledger's clock at its commit, or zero.
	stored int
}

type tableModel struct {
	rows map[int64]row
	// last is the highest key that it has ever had.
	last int64
}

type row struct {
	value   int
	expires int64
}

func (m *tableModel) put(k int64, r row) { m.rows[k], m.last = r, max(m.last, k) }

// liveAt returns a copy of the rows that have not expired.
func (m *tableModel) liveAt(now time.Time) map[int64]row {
	live := make(map[int64]row, len(m.rows))
	for k, r := range m.rows {
		if r.expires == 0 || r.expires > now.UnixMilli() {
			live[k] = r
		}
	}
	return live
}

// posting is what has become of an order.
type posting struct {
	order
	account *account
	// effect is its revision that has committed, and refused why none may.
	effect  *revision
	refused string
}

// account is one as the store has had it.
type account struct {
	address
	scene *scene
	shard record.ShardKey
	// history begins with its absence, and ends with what is stored now.
	history []period
	// deleting says that its scene has asked for that.
	deleting bool
	// transactions has those that post to it.
	transactions []*transaction
}

// period is the time from one of the ledger's clock during which a revision was stored, or none.
type period struct {
	from int
	*revision
}

func (a *account) head() *revision { return a.history[len(a.history)-1].revision }

// since returns what has been stored at any moment from a time until now.
func (a *account) since(clock int) []period {
	next, _ := slices.BinarySearchFunc(a.history, clock+1, func(p period, clock int) int { return cmp.Compare(p.from, clock) })
	return a.history[next-1:]
}

func (w *world) revise(a *account, r *revision) {
	w.clock++
	a.history = append(a.history, period{w.clock, r})
}

// rollBackAccounts takes the loss of all that was stored after a time.
func (w *world) rollBackAccounts(clock int) {
	for _, a := range w.accounts {
		w.revise(a, a.since(clock)[0].revision)
	}
	for _, r := range w.revisions[1:] {
		if r.stored > clock {
			r.stored = 0
		}
	}
}

// passedAccounts takes a commit to a shard of accounts, which the store has applied.
func (w *world) passedAccounts(c *storage.Commit) {
	// A turn whose account is removed in the same commit leaves no state. It is known by the answer that is kept for its key.
	touched, named := map[string]bool{}, map[string][]*revision{}
	for _, op := range c.Ops {
		kind, id, _ := record.SplitField(op.Name)
		if op.Place == record.Fields && kind == record.KindKey && !op.Remove {
			var number int
			if answer, err := record.DecodeAnswer(op.Value); err == nil && answer.Status == http.StatusOK && json.Unmarshal(answer.Body, &number) == nil {
				named[id] = append(named[id], w.revisions[number])
			}
		}
		if w.accounts[id] != nil {
			touched[id] = true
		}
	}
	removed := map[string]bool{}
	for _, write := range c.Writes {
		touched[write.ID], removed[write.ID] = true, write.Version == ""
		if write.Version != "" {
			named[write.ID] = append(named[write.ID], w.revisions[decode[accountState](write.State).Revision], w.storedHead(w.accounts[write.ID]))
		}
	}
	for id := range touched {
		a := w.accounts[id]
		for _, r := range unstored(named[id]) {
			w.storedRevision(a, r)
		}
		if removed[id] {
			w.removedAccount(a)
		}
		if fault := w.wrongTables(a); fault != "" {
			w.fail(TrueTables, "after a commit, %s", fault)
		}
	}
	w.checkWholeIndexes(c.Shard)
}

// unstored returns those of some revisions and their bases that have not been stored, in the order of their turns.
func unstored(latest []*revision) []*revision {
	found := map[*revision]bool{}
	for _, r := range latest {
		for ; r != nil && r.stored == 0; r = r.base {
			found[r] = true
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b *revision) int { return cmp.Compare(a.number, b.number) })
}

func (w *world) storedRevision(a *account, r *revision) {
	if r.base == nil {
		w.removedAccount(a)
	} else if r.base != a.head() {
		w.fail(OneWriter, "a commit to %v does not build on the stored state", a)
	}
	w.revise(a, r)
	r.stored = w.clock
	if r.order.Ends == deletes {
		w.revise(a, nil)
	}
	p := w.postings[r.order.Line]
	switch {
	case p == nil: // a hook's
		return
	case p.Ends == refuses || p.Ends == breaks:
		w.fail(OneCommit, "the line %d of %v is stored by a run that failed or was rejected", p.Line, a)
	case p.refused != "":
		a.scene.blame(HonestErrors, "the line %d of %v is stored after its caller was told %s", p.Line, a, p.refused)
	case p.effect != nil:
		a.scene.blame(KeyedOnce, "the line %d of %v is stored twice", p.Line, a)
	}
	p.effect = r
	w.result.Counts["effect: posting"]++
}

// removedAccount takes a delete from outside, or an expiry.
func (w *world) removedAccount(a *account) {
	head := a.head()
	if head == nil {
		return
	}
	if expired := head.expires != 0 && head.expires <= time.Now().UnixMilli(); !expired && !a.deleting {
		a.scene.blame(OneWriter, "%v is removed, and was not deleted or expired", a)
	}
	w.revise(a, nil)
}
