package httpapi

import (
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/auth"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

var errNoTicketSecret = call.Errorf(call.CodeUnavailable, "tickets need a cluster that a worker has joined; start one, or try again soon")

type streamTicket struct {
	Ticket    string    `json:"ticket"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (p params) eventStream() auth.Stream {
	return auth.Stream{Type: p.typ, ID: p.id, Singleton: p.singleton}
}

// giveTicket asks nothing of the entity. The type, the id and the type's own
// authorization are checked by the stream.
func giveTicket(x *exchange) *call.Error {
	secret := x.opts.TicketSecret()
	if secret == "" {
		return errNoTicketSecret
	}
	ticket, expires := auth.Ticket(secret, x.caller, x.eventStream())
	x.writeValue(http.StatusOK, jsonType, streamTicket{ticket, expires.UTC()})
	return nil
}

// redeemTicket admits to a stream by its URL. That ends up in the logs of
// proxies, so it never takes a key or a JWT.
func (x *exchange) redeemTicket() (err *call.Error) {
	tickets := x.r.URL.Query()["_ticket"]
	if len(tickets) != 1 {
		return errNoToken
	}
	secret := x.opts.TicketSecret()
	if secret == "" {
		return errNoTicketSecret
	}
	admitted := auth.Credentials{Keys: x.opts.Keyring.Keys(), JWT: x.opts.JWT}
	x.caller, err = admitted.Redeem(x.r.Context(), secret, tickets[0], x.eventStream())
	return err
}
