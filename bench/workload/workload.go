// Package workload declares what the dispatchers benchmark calls: the same
// handler on each kind of dispatcher.
package workload

import (
	"crypto/sha256"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// Work says what a handler does. The zero Work is nothing at all.
type Work struct {
	Sleep time.Duration `json:"sleep,omitempty"`
	// Hashes is how often to hash a kibibyte.
	Hashes int `json:"hashes,omitempty"`
	// SpinFrom and SpinUntil let many handlers compute over exactly the same time.
	SpinFrom  time.Time `json:"spin_from,omitzero"`
	SpinUntil time.Time `json:"spin_until,omitzero"`
}

// The concurrency of Custom's dispatcher, and the size of the pool.
const (
	CustomConcurrency = 256
	PoolSize          = 32
)

// The configurations. Routed's pool is on the default dispatcher.
var (
	Default = command("default", sk.DefaultDispatcher)
	CPU     = command("cpu", sk.CPUDispatcher)
	Custom  = command("custom", sk.NewDispatcher("wide", CustomConcurrency, 4096))
	Pinned  = command("pinned", sk.PinnedDispatcher)

	Service = sk.Service[int]("routed")
	Routed  = sk.Message[Work, sk.None](Service, "work")
)

// Command is the method of one configuration's entity type.
type Command = *sk.CommandMethod[string, int, Work, sk.None]

func command(name string, d sk.Dispatcher) Command {
	return sk.Command[Work, sk.None](sk.Entity[string, int](name, d, sk.Shards(16), sk.Domain("workload")), "work", sk.Public)
}

// Register gives app every configuration.
func Register(app *sk.App) {
	for _, c := range []Command{Default, CPU, Custom, Pinned} {
		c.Handle(app, func(_ *sk.Turn, done *int, w Work) (sk.None, error) { return w.do(done) })
	}
	Routed.Handle(app, func(_ *sk.Delivery, done *int, w Work) (sk.None, error) { return w.do(done) })
	Service.Pool(app, sk.PoolConfig{Size: PoolSize}, nil)
}

func (w Work) do(done *int) (sk.None, error) {
	time.Sleep(w.Sleep)
	var block [1024]byte
	for range w.Hashes {
		block[0] = sha256.Sum256(block[:])[0]
	}
	if !w.SpinUntil.IsZero() {
		time.Sleep(time.Until(w.SpinFrom))
		for time.Now().Before(w.SpinUntil) {
			continue
		}
	}
	*done++
	return sk.None{}, nil
}
