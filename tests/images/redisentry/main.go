// Command redisentry is the entry point of the tests' Redis image. The official
// image's server is patched to accept other containers without a password; this
// gets the same from a stock server, whatever arguments it is given.
package main

import (
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

func main() {
	args := os.Args[1:]
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		args = slices.Insert(args, 0, "redis-server")
	}
	if args[0] == "redis-server" && !slices.Contains(args, "--protected-mode") {
		args = append(args, "--protected-mode", "no")
	}
	path, err := exec.LookPath(args[0])
	if err == nil {
		err = syscall.Exec(path, args, os.Environ())
	}
	log.Fatal(err)
}
