// Command worker hosts the shop.
package main

import (
	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/tests/steer/shop"
)

func main() { sk.Main(new(shop.Bank).Register) }
