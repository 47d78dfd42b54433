package link

import (
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/shardkeel/shardkeel/internal/wire/link/linkpb"
)

func TestOnlyHoldersOfTheSecretAreAdmitted(t *testing.T) {
	for name, c := range map[string]struct {
		workers string
		offered []string
		want    codes.Code
	}{
		"the right pass":          {secret, []string{pass(secret, "w")}, codes.OK},
		"no pass":                 {secret, nil, codes.Unauthenticated},
		"another cluster's":       {secret, []string{pass("another", "w")}, codes.Unauthenticated},
		"another member's":        {secret, []string{pass(secret, "dead")}, codes.Unauthenticated},
		"the secret itself":       {secret, []string{secret}, codes.Unauthenticated},
		"a worker with no secret": {"", []string{pass("", "w")}, codes.Unauthenticated},
	} {
		t.Run(name, func(t *testing.T) {
			w := startWorker(t)
			w.Admit(Incarnation{UID: "w", Secret: c.workers, Target: w})
			client, err := grpc.NewClient("passthrough:///"+w.addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
			equal(t, err, nil)
			defer func() { _ = client.Close() }()
			ctx := metadata.NewOutgoingContext(t.Context(), metadata.MD{uidHeader: {"w"}, passHeader: c.offered})
			stream, err := linkpb.NewLinkClient(client).Connect(ctx)
			equal(t, err, nil)

			_ = stream.Send(&linkpb.Calls{Calls: []*linkpb.Call{{Method: "hold"}}}) // a refusal shows in Recv
			_, err = stream.Recv()
			equal(t, status.Code(err), c.want)
			if c.want == codes.OK {
				receive(t, w.held)
			}
			equal(t, len(w.held), 0)
		})
	}
}
