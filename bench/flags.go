package main

import (
	"flag"
	"fmt"
)

// parseFlags reads a benchmark's arguments, which must all be flags. The set is one that exits on an error.
func parseFlags(flags *flag.FlagSet, args []string) error {
	_ = flags.Parse(args)
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; -help lists the flags", flags.Arg(0))
	}
	return nil
}
