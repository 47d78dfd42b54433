package call

// Kind says what a request does to its entity. The numbers travel on the link.
type Kind uint8

// The kinds of request.
const (
	Command Kind = 1 // runs a method that may change the state
	Query   Kind = 2 // runs a method whose changes are discarded
	View    Kind = 3 // reads the type's public view
	Delete  Kind = 4 // removes the state

	// These go to a worker's routee, which an Envelope names by Prefix and ID.
	Ask  Kind = 5 // is answered with the handler's result
	Tell Kind = 6 // is answered once it is in the mailbox

	Stats Kind = 7 // asks a worker for its admin.Stats
	Start Kind = 8 // activates an entity, and runs no method; it never crosses a link

	Watch   Kind = 9  // reads an entity's events, and is answered with a Feed
	Remove  Kind = 10 // is an operator's Delete, which every type allows
	Retry   Kind = 11 // sends the dead letter Target again
	Discard Kind = 12 // drops the dead letter Target
	Forget  Kind = 13 // drops the receipts that Input names, a message id on each line
	Wake    Kind = 14 // runs an entity's due timer or its expiry; it never crosses a link
	Keep    Kind = 15 // sets how long the answer under a derived Key is kept, or drops the result under a random one

	Status     Kind = 16 // reads the Progress of the async command Target
	Cancel     Kind = 17 // keeps the async command Target from running
	GiveUpSend Kind = 18 // makes a dead letter of the entity's send Target
	GiveUpTick Kind = 19 // makes a dead letter of the entity's due tick Target
	Withdraw   Kind = 20 // has a receiver refuse a Delivery for good, unless it has taken it

	Reindex Kind = 21 // makes an entity's index entries what its owner declares; it never crosses a link
	Find    Kind = 22 // has the hook of the index Target judge a query, whose key.Range is the Input; any id will do

	Transact Kind = 23 // runs a Transaction, and goes to the entity that sorts last
	Survey   Kind = 24 // is a Transact whose steps only read
	Prepare  Kind = 25 // runs one entity's part of that and holds the entity; it is answered with a Vote
	Settle   Kind = 26 // tells a held entity a Ruling
	Inquire  Kind = 27 // asks the coordinator for one
	Probe    Kind = 28 // is answered once an entity has been loaded, is not held, and has taken a turn

	// These are turns that a shard's companion asks for. They never cross a link.
	Act  Kind = 29
	Peek Kind = 30 // only reads

	Consumed Kind = 31 // asks whether the consumer Target has all that the entity has committed

	Fire   Kind = 32 // runs the next tick of the timer Target now
	Repair Kind = 33 // replaces the state by Input, which has the state version Target

	Erase        Kind = 34 // begins an erasure, and is answered with an Erasure; its Target may be Forced
	AwaitErasure Kind = 35 // is answered once none is under way
	DropSend     Kind = 36 // ends the entity's send Target, whose receiver is being erased
	// These are an erasure's own. They never cross a link.
	Scrub  Kind = 37 // leaves no data in the field Target
	Reopen Kind = 38 // ends the erasure Target

	Attend Kind = 39 // says and asks who is present; its Input is a presence.Announcement
)

// The method names under which views, deletes and events appear in the catalog, in
// metrics and in traces. Users cannot declare them.
const (
	ViewMethod   = "view"
	DeleteMethod = "delete"
	EventsMethod = "events"
)

// AwaitMethod is the query that waits for the end of a workflow's run.
const AwaitMethod = "_await"

// kinds says what every hop must know of each kind.
var kinds = [...]struct {
	// own labels a kind that is the runtime's, and needs no method of the type. It cannot be a user's name.
	own string
	// reads says that the kind changes nothing.
	reads bool
}{
	Query:      {reads: true},
	View:       {reads: true},
	Watch:      {reads: true},
	Start:      {own: "_start"},
	Remove:     {own: "_remove"},
	Retry:      {own: "_retry"},
	Discard:    {own: "_discard"},
	Forget:     {own: "_forget"},
	Wake:       {own: "_timer"},
	Keep:       {own: "_keep"},
	Status:     {own: "_status", reads: true},
	Cancel:     {own: "_cancel"},
	GiveUpSend: {own: "_give_up"},
	GiveUpTick: {own: "_give_up"},
	Withdraw:   {own: "_withdraw"},
	Reindex:    {own: "_reindex"},
	Find:       {own: "_find", reads: true},
	Transact:   {own: "_transact"},
	Survey:     {own: "_transact", reads: true},
	Prepare:    {own: "_prepare"},
	Settle:     {own: "_settle"},
	Inquire:    {own: "_inquire", reads: true},
	Probe:      {own: "_probe", reads: true},
	Act:        {own: "_act"},
	Peek:       {own: "_peek", reads: true},
	Consumed:   {own: "_consumed", reads: true},
	Attend:     {own: "_presence", reads: true},

	Fire:         {own: "_fire"},
	Repair:       {own: "_repair"},
	Erase:        {own: "_erase"},
	AwaitErasure: {own: "_erase", reads: true},
	DropSend:     {own: "_erase"},
	Scrub:        {own: "_erase"},
	Reopen:       {own: "_erase"},
}

// Reads reports whether the kind changes nothing, and so is safe to repeat.
func (k Kind) Reads() bool { return int(k) < len(kinds) && kinds[k].reads }

// Keyed reports whether a caller's request of the kind changes entities, and so takes a Key.
func (k Kind) Keyed() bool {
	return k == Command || k == Delete || k == Transact || k == Fire || k == Repair
}

// Settles reports whether the kind ends a transaction, so that a shard which drains still takes it.
func (k Kind) Settles() bool { return k == Settle || k == Inquire }

// Own reports whether the kind is the runtime's, and needs no method of the type.
func (k Kind) Own() bool { return k.Method() != "" }

// Method is what a request of one of the runtime's own kinds has as its method, and otherwise empty.
func (k Kind) Method() string {
	if int(k) >= len(kinds) {
		return ""
	}
	return kinds[k].own
}

// Waits reports whether calls of a method wait on purpose, so that their duration is no latency.
func Waits(method string) bool {
	return method == EventsMethod || method == Status.Method() || method == AwaitMethod || method == Consumed.Method() || method == Erase.Method() ||
		method == Attend.Method()
}

// IsOwnMethod reports whether a name is the method of one of the runtime's own kinds.
func IsOwnMethod(name string) bool {
	for i := range kinds {
		if name != "" && kinds[i].own == name {
			return true
		}
	}
	return false
}
