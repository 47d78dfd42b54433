//go:build !linux

package main

import (
	"context"
	"errors"
)

var errNoNamespaces = errors.New("-peers needs Linux, for a network namespace")

func rerunIsolated(context.Context, string) error { return errNoNamespaces }

func raiseLoopback() error { return errNoNamespaces }
