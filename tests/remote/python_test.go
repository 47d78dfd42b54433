package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shardkeel/shardkeel/internal/testing/redistest"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
	"github.com/shardkeel/shardkeel/tests/harness"
	"github.com/shardkeel/shardkeel/tests/harness/proc"
)

const (
	providerSecret = "whsec_YSBwcm92aWRlcidzIHNlY3JldA=="
	pythonPackage  = "../../sdk/python"
)

// python describes a run of python3 that finds the package in the checkout.
func python(t *testing.T, name string, args ...string) proc.Spec {
	path, err := exec.LookPath("python3")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("python3 is not installed")
	}
	// Reading the directories keeps the test cache from hiding an edit.
	for _, dir := range []string{pythonPackage, "../../examples/python", "testdata"} {
		if err := filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
	return proc.Spec{
		Name: name, Path: path, Args: append([]string{"-B"}, args...),
		Env: []string{"PYTHONPATH=" + pythonPackage, "SHARDKEEL_REMOTE_SECRET=" + secret},
	}
}

// startEndpoint runs a Python program that serves an app on a free port, and returns its URL.
func startEndpoint(t *testing.T, script string, env ...string) (*harness.Process, string) {
	spec := python(t, filepath.Base(script), script)
	spec.Env = append(spec.Env, env...)
	endpoint := harness.Start(t, spec)
	return endpoint, endpoint.AwaitRecord("listening").Text("url")
}

func startBank(t *testing.T) (*harness.Process, string) {
	return startEndpoint(t, "../../examples/python/bank.py", "HOST=127.0.0.1", "PORT=0", "PAYMENTS_SECRET="+providerSecret)
}

// finish waits for a Python program to succeed, and returns its output.
func finish(t *testing.T, p *harness.Process) string {
	t.Helper()
	if code := p.Wait(); code != 0 || strings.Contains(p.Output(), "Ran 0 tests") {
		t.Fatalf("%s exited with %d: %s", p.Name, code, p.Output())
	}
	return p.Output()
}

func TestPythonBankConservesMoneyUnderKills(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	const accounts, opening = 6, 100000
	bank, address := startBank(t)
	target, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // killed workers break off
	front := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Del("Content-Type") // the bank's own is judged
		proxy.ServeHTTP(w, req)
	}))
	c := harness.New(t, redistest.Start(t), settings(front.URL, "SHARDKEEL_BUILTINS=none")...).Up(1, 2)
	g := c.Gateways[0]

	var want [accounts]atomic.Int64
	for i := range accounts {
		g.Command("account", fmt.Sprint(i), "deposit", fmt.Sprintf(`{"amount":%d}`, opening)).Want(t, 200)
		want[i].Store(opening)
	}
	g.Command("account", "full", "deposit", `{"amount":1000000000}`).Want(t, 200)
	g.Command("account", "0", "transfer", `{"to":"1","amount":999999}`).WantRefusal(t, 409, "insufficient_funds")
	g.Command("account", "0", "transfer", `{"to":"full","amount":7}`).Want(t, 200)
	bank.AwaitRecord("a transfer bounced")

	const payment = `{"account":"1","amount":5}`
	signed, err := webhook.SignStandard(time.Now(), providerSecret, "evt_1", []byte(payment))
	if err != nil {
		t.Fatal(err)
	}
	var headers []string
	for name := range signed {
		headers = append(headers, name, signed.Get(name))
	}
	g.Do(http.MethodPost, "/v1/hooks/payments", payment, headers...).WantBody(t, `{"status":"stored"}`)
	g.Do(http.MethodPost, "/v1/hooks/payments", payment, headers...).WantBody(t, `{"status":"duplicate"}`)
	g.Do(http.MethodPost, "/v1/hooks/payments", payment+" ", headers...).WantRefusal(t, 401, "invalid_signature")
	want[1].Add(5)

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	var transfers atomic.Int64
	for from := range accounts {
		load.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				to, amount := (from+1+n%(accounts-1))%accounts, int64(1+(n+from)%9)
				patience, cancel := context.WithTimeout(context.Background(), harness.Patience)
				err := proc.Until(patience, func() error {
					r := g.Command("account", fmt.Sprint(from), "transfer", fmt.Sprintf(`{"to":"%d","amount":%d}`, to, amount), "Idempotency-Key", fmt.Sprint(n))
					if r.Status != http.StatusOK {
						return fmt.Errorf("got %v", r)
					}
					return nil
				})
				if cancel(); err != nil {
					t.Error(err)
					return
				}
				want[from].Add(-amount)
				want[to].Add(amount)
				transfers.Add(1)
			}
		})
	}
	progress := func() {
		goal := transfers.Load() + 60
		harness.Eventually(t, "more transfers", func(context.Context) error {
			if n := transfers.Load(); n < goal {
				return fmt.Errorf("%d of %d are made", n, goal)
			}
			return nil
		})
	}
	for i := range 3 {
		progress()
		c.Workers[i].Kill()
		c.Up(0, 1)
	}
	progress()
	stop()
	load.Wait()
	// These balances add up to what was deposited.
	for i := range accounts {
		awaitBody(t, g, harness.EntityPath("account", fmt.Sprint(i)), fmt.Sprintf(`{"balance":%d,"pending":0}`, want[i].Load()))
	}
	// Each transfer has a line in two ledgers, beside the openings, the payment, and the bounce's two.
	lines := 0
	for i := range accounts {
		lines += checkLedger(t, g, fmt.Sprint(i), want[i].Load())
		found := g.Do(http.MethodGet, fmt.Sprint("/v1/indexes/account/by_balance?key=", want[i].Load()), "").Want(t, 200)
		if !strings.Contains(found.Body, fmt.Sprintf(`"id":"%d"`, i)) {
			t.Errorf("account %d is not under its balance: %v", i, found)
		}
	}
	if want := 2*int(transfers.Load()) + accounts + 3; lines != want {
		t.Errorf("the ledgers have %d lines, want %d", lines, want)
	}
	g.Do(http.MethodGet, "/v1/indexes/account/by_balance/_count", "").WantBody(t, fmt.Sprintf(`{"count":%d}`, accounts+1))
	t.Logf("%d transfers", transfers.Load())
}

// checkLedger follows an account's statement back from its balance to nothing, and returns how many lines it has.
func checkLedger(t *testing.T, g *harness.Gateway, id string, balance int64) (lines int) {
	t.Helper()
	for query, last := "", 0; last != 1; query = fmt.Sprint("?before=", last) {
		var page []struct {
			Line            int
			Amount, Balance int64
		}
		r := g.Do(http.MethodGet, harness.EntityPath("account", id)+"/statement"+query, "").Want(t, 200)
		if err := json.Unmarshal([]byte(r.Body), &page); err != nil || len(page) == 0 {
			t.Fatalf("the statement%s of %s is %v", query, id, r)
		}
		for _, line := range page {
			if line.Balance != balance || last != 0 && line.Line != last-1 {
				t.Fatalf("before line %d, account %s had %d, and its ledger has %+v", last, id, balance, line)
			}
			last, balance, lines = line.Line, balance-line.Amount, lines+1
		}
	}
	if balance != 0 {
		t.Errorf("the lines of account %s miss its balance by %d", id, balance)
	}
	return lines
}

func TestNoRowIsStoredUnderAnotherKeyThanTheEndpoints(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	_, address := startEndpoint(t, "testdata/rekeyed.py")
	c := harness.New(t, redistest.Start(t), settings(address,
		"SHARDKEEL_BUILTINS=none", "SHARDKEEL_REMOTE_MANIFEST_INTERVAL=100ms")...).Up(1, 1)
	g := c.Gateways[0]
	for _, method := range []string{"rename", "retype"} {
		// A 500 would use up the attempts of a timer or a send.
		if r := g.Command("shop", "a", method, ""); r.Status != 503 {
			t.Errorf("got %v, want 503", r)
		}
	}
	g.Command("shop", "b", "deploy", "").Want(t, 200)
	awaitRolls(t, c.Workers[0], 1)
	g.Command("shop", "a", "list", "").WantBody(t, "[]")
	g.Command("shop", "a", "rename", "").Want(t, 200)
	g.Command("shop", "a", "retype", "").Want(t, 200)
	g.Command("shop", "a", "list", "").WantBody(t, `[[{"store":"a","n":1},1],["2030-01-01T00:00:00+00:00",1]]`)
}

func TestPythonPackage(t *testing.T) {
	t.Parallel()
	finish(t, harness.Start(t, python(t, "unittest", "-W", "error", "-m", "unittest", "discover", "-s", pythonPackage+"/tests")))
}

func TestPythonBankRefusesAnotherSecret(t *testing.T) {
	redistest.Heavy(t)
	t.Parallel()
	_, address := startBank(t)
	w := harness.New(t, redistest.Start(t), settings(address, "SHARDKEEL_REMOTE_SECRET=not the secret of the bank")...).Worker()
	awaitLog(t, w, "refuses this worker's signature")
}
