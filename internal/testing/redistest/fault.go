package redistest

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// Command is a request as the proxy sees it: its name, then its arguments.
type Command []string

// Is reports whether the command has the name, in any case.
func (c Command) Is(name string) bool { return len(c) > 0 && strings.EqualFold(c[0], name) }

// IsScript reports whether the command runs a script.
func (c Command) IsScript() bool {
	return c.Is("evalsha") || c.Is("eval") || c.Is("evalsha_ro") || c.Is("eval_ro")
}

// Has reports whether one argument is exactly arg.
func (c Command) Has(arg string) bool { return slices.Contains(c, arg) }

// Contains reports whether text occurs in any argument.
func (c Command) Contains(text string) bool {
	return slices.ContainsFunc(c, func(arg string) bool { return strings.Contains(arg, text) })
}

// Action is what a rule does to a command. Replies are matched to requests by
// order alone, so a drop also cuts the connection, and a hold or a delay also
// stalls what follows on it.
type Action int

// The actions.
const (
	Observe      Action = iota // changes nothing, and counts the command once it has run
	DropRequest                // the server never sees it
	DropReply                  // the server runs it, and the client never hears
	HoldRequest                // the server sees it after Release, even if the client has gone
	HoldReply                  // the server runs it, and the client hears after Release
	DelayRequest               // the server sees it after Rule.Delay
	DelayReply                 // the client hears after Rule.Delay
	Duplicate                  // the server runs it twice, and the client hears the second reply
	Rewrite                    // the server sees it with Rule.Old replaced by Rule.New in each argument
)

// Rule says what to do to which commands.
type Rule struct {
	// Match selects commands; nil selects all. It must not call the proxy.
	Match    func(Command) bool
	Action   Action
	Delay    time.Duration
	Old, New string
	// Times limits how many commands are affected. Zero is no limit.
	Times int
}

// Fault is a rule in force.
type Fault struct {
	rule     Rule
	proxy    *Proxy
	hit      chan struct{}
	released chan struct{}
	release  func()

	// Guarded by proxy.mu.
	claimed int
	hits    int
	last    Command
}

// Inject puts a rule in force. Of several that match, the oldest applies.
func (p *Proxy) Inject(rule Rule) *Fault {
	f := &Fault{rule: rule, proxy: p, hit: make(chan struct{}), released: make(chan struct{})}
	f.release = sync.OnceFunc(func() { close(f.released) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	return f
}

// Release lets go of what the fault holds, and ends it.
func (f *Fault) Release() {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	f.proxy.faults = slices.DeleteFunc(f.proxy.faults, func(other *Fault) bool { return other == f })
	f.release()
}

// Hit is closed at the first hit. An action on a request hits when the request
// arrives; any other when the server has answered, and not with NOSCRIPT.
func (f *Fault) Hit() <-chan struct{} { return f.hit }

// Wait waits for the first hit and returns the latest command hit. It fails
// the test if none comes.
func (f *Fault) Wait() Command {
	f.proxy.t.Helper()
	select {
	case <-f.hit:
	case <-time.After(patience):
		f.proxy.t.Fatalf("no command matched the proxy's rule within %s", patience)
	}
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	return f.last
}

// Hits counts the hits so far.
func (f *Fault) Hits() int {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	return f.hits
}

// claim returns the fault that applies to cmd, or nil, and uses up one of its Times.
func (p *Proxy) claim(cmd Command) *Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.faults {
		spent := f.rule.Times > 0 && f.claimed >= f.rule.Times
		if !spent && (f.rule.Match == nil || f.rule.Match(cmd)) {
			f.claimed++
			return f
		}
	}
	return nil
}

func (f *Fault) unclaim() {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	f.claimed--
}

func (f *Fault) record(cmd Command) {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	f.last = cmd
	if f.hits++; f.hits == 1 {
		close(f.hit)
	}
}
