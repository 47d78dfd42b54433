//go:build !unix

package tether

import "errors"

// killWithParent has no shell to rely on here, so only Kill ends a child.
func killWithParent(int) (dismiss func(), err error) { return func() {}, nil }

// Freeze needs Unix signals.
func (c *Child) Freeze() error { return errors.ErrUnsupported }

// Thaw needs Unix signals.
func (c *Child) Thaw() error { return errors.ErrUnsupported }
