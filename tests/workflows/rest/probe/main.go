// Command probe is a worker with the workflows of package flows.
package main

import (
	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/tests/workflows/rest/probe/flows"
)

func main() { sk.Main(flows.Register) }
