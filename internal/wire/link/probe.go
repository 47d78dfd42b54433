package link

import (
	"context"
	"errors"
	"fmt"
)

// Probe opens one stream to a member as a caller would, and says why it could not.
// security is what [Security.To] gives for that member.
func Probe(ctx context.Context, security Security, secret, uid, address string) (err error) {
	defer func() {
		if errors.Is(err, ErrMismatch) {
			err = fmt.Errorf("%w: %w", ErrMismatch, err)
		}
	}()
	stream, err := (&TCP{Security: security}).Dial(ctx, Endpoint{address, security.worker}, newHello(secret, uid))
	if err != nil {
		return err
	}
	defer stream.Close()
	_, err = stream.Recv()
	return err
}
