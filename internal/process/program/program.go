// Package program holds what the commands share: flags, signals and exit codes.
package program

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

// Context returns a context that ends at the first SIGINT or SIGTERM. A second
// signal exits the process at once. Calling stop restores the default handling.
func Context() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		if _, ok := <-signals; !ok {
			return
		}
		cancel()
		if _, ok := <-signals; ok {
			os.Exit(1)
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}

// Flag is a further flag of one program, which does its work and exits.
type Flag struct {
	// Help continues a sentence that starts with the flag.
	Name, Help string
	Run        func() error
}

// Main is the whole of a server program that is configured by environment. It
// answers --help, --version, --healthcheck and the flags, and otherwise calls run under Context.
func Main(name, summary, settingsHelp string, run func(ctx context.Context) error, flags ...Flag) {
	usage, help := "--help | --version | --healthcheck", healthcheckHelp
	for _, f := range flags {
		if len(os.Args) > 1 && (os.Args[1] == "--"+f.Name || os.Args[1] == "-"+f.Name) {
			exitOn(name, f.Run())
			return
		}
		usage, help = usage+" | --"+f.Name, help+"\n--"+f.Name+" "+f.Help
	}
	if len(os.Args) > 1 {
		switch os.Args[1] {
		case "--help", "-help", "-h":
			fmt.Printf("%s\n\nUsage: %s [%s]\n\n%s\n\n%s", summary, name, usage, help, settingsHelp)
		case "--version", "-version":
			fmt.Println(name, config.BuildVersion())
		case "--healthcheck", "-healthcheck":
			exitOn(name, healthcheck(context.Background(), os.Getenv(adminVariable)))
		default:
			fmt.Fprintf(os.Stderr, "%s: unknown argument %q; settings come from the environment, and --help lists them\n", name, os.Args[1])
			os.Exit(2)
		}
		return
	}
	spaceCollections()
	ctx, stop := Context()
	err := run(ctx)
	stop()
	exitOn(name, err)
}

func exitOn(name string, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}
