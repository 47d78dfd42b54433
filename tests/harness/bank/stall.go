package bank

import "github.com/shardkeel/shardkeel/internal/testing/redistest"

func isWrite(c redistest.Command) bool { return c.IsScript() && c.Has("#fence") }

// StoresIntent matches a commit that holds an entity.
func StoresIntent(c redistest.Command) bool { return isWrite(c) && c.Contains(`"attempt":`) }

// StoresDecision matches a commit that decides a transaction.
func StoresDecision(c redistest.Command) bool { return isWrite(c) && c.Contains(`"holders":`) }

// Stall stops a worker's next transaction at its decision, which Redis gets only if decided is set. The
// worker hears nothing of it and writes nothing more, so the intents stay. To lose what is held, cut the proxy before the release.
func Stall(p *redistest.Proxy, decided bool) (wait, release func()) {
	action := redistest.HoldRequest
	if decided {
		action = redistest.HoldReply
	}
	reached := false // The proxy matches under its lock.
	decision := p.Inject(redistest.Rule{Action: action, Match: func(c redistest.Command) bool {
		reached = reached || StoresDecision(c)
		return StoresDecision(c)
	}})
	later := p.Inject(redistest.Rule{Action: redistest.HoldRequest, Match: func(c redistest.Command) bool { return reached && isWrite(c) }})
	return func() { decision.Wait() }, func() {
		later.Release()
		decision.Release()
	}
}
