// Command bankworker hosts the types of package bank.
//
// BANK_ONLY names the one to host, BANK_HOOKS=on adds the hooks, and BANK_LOCAL=on makes them local regions.
package main

import (
	"os"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/tests/harness/bank"
)

func main() {
	names := []string{bank.Indexed, bank.Plain}
	if only := os.Getenv("BANK_ONLY"); only != "" {
		names = []string{only}
	}
	sk.Main(func(app *sk.App) {
		for _, name := range names {
			if os.Getenv("BANK_LOCAL") == "on" {
				bank.HostLocally(app, name)
			} else {
				bank.Host(app, name, os.Getenv("BANK_HOOKS") == "on")
			}
		}
	})
}
