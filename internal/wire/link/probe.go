package link

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

// ErrMismatch marks a Probe that met a live process with other TLS settings.
var ErrMismatch = errors.New("the link's TLS settings do not match")

// Probe opens one stream to a member as a caller would, and says why it could not.
// security is what [Security.To] gives for that member.
func Probe(ctx context.Context, security Security, secret, uid, address string) error {
	handshake := newDialer(security, secret, uid)
	client, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(handshake), grpc.WithNoProxy(), grpc.WithDisableRetry())
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // fails only when closed twice
	stream, err := linkpb.NewLinkClient(client).Connect(metadata.AppendToOutgoingContext(ctx, uidHeader, uid, passHeader, pass(secret, uid)))
	if err == nil {
		_, err = stream.Recv()
	}
	if err == nil {
		return nil
	}
	if cause := handshake.mismatch.Load(); cause != nil {
		return fmt.Errorf("%w: %w", ErrMismatch, *cause)
	}
	return errors.New(status.Convert(err).Message())
}
