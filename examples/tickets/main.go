// Command tickets is a worker that hosts the shows of package boxoffice.
package main

import (
	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/examples/tickets/boxoffice"
)

func main() {
	sk.Main(boxoffice.Register)
}
