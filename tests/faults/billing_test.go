package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/pause"
	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/shardkeeltest"
	"github.com/shardkeel/shardkeel/tests/harness"
)

var tenantCount = flag.Int("faults.tenants", 300, "how many tenants are billed at one instant")

const (
	cardsSecret = "whsec_c2VjcmV0LW9mLXRoZS10ZXN0cw=="
	// These are the limits that the example declares.
	cardsAtOnce, cardsPerSecond = 50, 100
)

// cardProvider is slow, fails before and after it has charged, and repeats its webhooks.
type cardProvider struct {
	life     context.Context
	gateways func() string
	webhooks sync.WaitGroup

	mu     sync.Mutex
	random *rand.Rand
	// charged has the cents of each tenant's charges, and keys the idempotency keys that made them.
	charged map[string][]int
	keys    map[string]bool
	// lastSecond has the arrivals of the last second.
	lastSecond                                  []time.Time
	running, mostAtOnce, mostInASecond          int
	requests, failed, putOff, repeats, notified int
}

func (p *cardProvider) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// ServeHTTP goes on even if its caller has been killed, as a real one would.
func (p *cardProvider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var takes time.Duration
	var luck int
	p.locked(func() {
		now := time.Now()
		for len(p.lastSecond) > 0 && now.Sub(p.lastSecond[0]) >= time.Second {
			p.lastSecond = p.lastSecond[1:]
		}
		p.lastSecond, p.running, p.requests = append(p.lastSecond, now), p.running+1, p.requests+1
		p.mostAtOnce, p.mostInASecond = max(p.mostAtOnce, p.running), max(p.mostInASecond, len(p.lastSecond))
		takes, luck = time.Duration(20+p.random.IntN(600))*time.Millisecond, p.random.IntN(100)
		if p.requests%500 == 0 {
			takes = 15 * time.Second
		}
	})
	defer p.locked(func() { p.running-- })
	var in struct {
		Tenant string
		Cents  int
	}
	if json.NewDecoder(r.Body).Decode(&in) != nil {
		return // its caller was killed
	}
	pause.For(p.life, takes)
	p.locked(func() {
		key := r.Header.Get("Idempotency-Key")
		switch {
		case luck < 10:
		case p.keys[key]:
			p.repeats++
		default:
			p.keys[key], p.charged[in.Tenant] = true, append(p.charged[in.Tenant], in.Cents)
			p.webhooks.Go(func() { p.notify(key, in.Tenant) })
		}
		switch {
		case luck < 3:
			p.putOff++
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case luck < 17:
			p.failed++
			w.WriteHeader(http.StatusInternalServerError)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	})
}

// notify goes on until its webhook has been taken twice.
func (p *cardProvider) notify(id, tenant string) {
	body := fmt.Appendf(nil, `{"tenant":%q,"invoice":1,"status":"paid"}`, tenant)
	for taken := 0; taken < 2 && pause.For(p.life, 300*time.Millisecond); {
		req, _ := http.NewRequestWithContext(p.life, http.MethodPost, p.gateways()+"/v1/hooks/cards", bytes.NewReader(body))
		req.Header = shardkeeltest.SignWebhook(cardsSecret, id, body)
		resp, err := http.DefaultClient.Do(req)
		if err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
			taken++
			p.locked(func() { p.notified++ })
		}
	}
}

func TestEachTenantIsChargedOnceWithinTheProvidersLimits(t *testing.T) {
	t.Parallel()
	// The instant is named before the first sign-up, and must come after the last.
	// A machine that is too slow for that starts anew with more time.
	lead := 8*time.Second + time.Duration(*tenantCount)*10*time.Millisecond
	for _, lead := range []time.Duration{lead, 3 * lead, 9 * lead} {
		late := false
		if !t.Run(fmt.Sprint("in ", lead), func(t *testing.T) { late = !billAtOneInstant(t, lead) }) || !late {
			return
		}
	}
	t.Error("the sign-ups always lasted beyond the instant of the invoices")
}

// signUp also repeats a handler_failed, which is the answer when the handler's
// transaction runs out of time just before the call itself does.
func (s *storm) signUp(tenant, application string) *harness.Response {
	for end := time.Now().Add(harness.Patience); ; time.Sleep(20 * time.Millisecond) {
		resp := s.keyed("up", "signup", tenant, "submit", application)
		if resp.Problem.Code != call.CodeHandlerFailed || time.Now().After(end) {
			return resp
		}
		s.t.Logf("the sign-up of %s failed, and is repeated", tenant)
	}
}

// billAtOneInstant returns false, with no invoice checked, if the tenants had not signed up within the lead.
func billAtOneInstant(t *testing.T, lead time.Duration) bool {
	tenants := *tenantCount
	life, end := context.WithCancel(t.Context())
	p := &cardProvider{life: life, charged: map[string][]int{}, keys: map[string]bool{}}
	server := httptest.NewServer(p)
	defer p.webhooks.Wait()
	defer server.Close()
	defer end()

	s := &storm{rig: newRig(t, redistest.Real(t), "CARDS_URL="+server.URL, "CARDS_SECRET="+cardsSecret)}
	s.program, s.typ = "github.com/shardkeel/shardkeel/examples/billing", "tenant"
	p.locked(func() {
		p.random, p.gateways = rand.New(rand.NewPCG(s.seed, 1)), func() string { return s.gateway(rand.IntN(2)).URL }
	})
	for range 3 {
		s.startWorker()
	}
	s.Settle()

	id := func(n int) string { return fmt.Sprint("t", n) }
	instant := time.Now().Add(lead).Truncate(time.Second)
	var callers sync.WaitGroup
	for first := range 16 {
		callers.Go(func() {
			for n := first; n < tenants && !t.Failed() && time.Now().Before(instant); n += 16 {
				s.ok(s.signUp(id(n), fmt.Sprintf(`{"email":"%d@example.com","card":"visa","bill_at":%q}`, n, instant.Format(time.RFC3339))), nil)
				s.ok(s.keyed("use", "tenant", id(n), "use", fmt.Sprintf(`{"id":"all","units":%d}`, n+1)), nil)
			}
		})
	}
	callers.Wait()
	if !time.Now().Before(instant) {
		return false
	}

	charged := func(least int) {
		for last, since := -1, time.Now(); !t.Failed(); time.Sleep(20 * time.Millisecond) {
			var n int
			p.locked(func() { n = len(p.charged) })
			if n >= least {
				return
			} else if n > last {
				last, since = n, time.Now()
			} else if time.Since(since) > 2*time.Minute+time.Until(instant) {
				t.Fatalf("only %d of %d tenants are charged; the dead letters: %v", n, tenants, s.stored("d:"))
			}
		}
	}
	kills := 1 + min(tenants/500, 4)
	for n := range kills {
		charged(tenants * (n + 1) / (kills + 1))
		kill(s, s.pick(), func() {})
	}
	charged(tenants)
	took := time.Since(instant)
	p.webhooks.Wait()
	s.awaitQuiet()

	for n := range tenants {
		var invoices []struct {
			Until time.Time
			Cents int
			Paid  bool
		}
		s.get(harness.EntityPath("tenant", id(n))+"/invoices", &invoices)
		p.locked(func() {
			charges, cents := p.charged[id(n)], 2*(n+1)
			if i := invoices; len(charges) != 1 || charges[0] != cents || len(i) != 1 || i[0].Cents != cents || !i[0].Paid || !i[0].Until.Equal(instant) {
				t.Errorf("%s owed %d cents, was charged %v, and has the invoices %+v", id(n), cents, charges, i)
			}
		})
	}
	p.locked(func() {
		t.Logf("%d tenants in %v under %d kills: %d requests, of which %d failed, %d were put off and %d repeated a charge; at most %d at once and %d in a second; %d webhooks",
			tenants, took.Round(time.Second), kills, p.requests, p.failed, p.putOff, p.repeats, p.mostAtOnce, p.mostInASecond, p.notified)
		if p.mostAtOnce > cardsAtOnce || p.mostInASecond > cardsPerSecond {
			t.Error("the provider's limits were passed")
		}
		if p.failed == 0 || p.repeats == 0 {
			t.Error("want some requests failed, and some repeated")
		}
	})
	return true
}
