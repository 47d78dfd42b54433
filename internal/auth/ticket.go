package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/call"
)

// ticketLife bounds what a ticket in a proxy's log is worth, and how long one outlasts its key.
const ticketLife = 15 * time.Minute

var (
	errTicket        = refusal("the ticket is not one for this stream; get one from GET …/_ticket beside it")
	errTicketExpired = refusal("the ticket has expired; get a new one from GET …/_ticket")

	inURL = base64.RawURLEncoding
)

// Stream names the events of one entity or singleton.
type Stream struct {
	Type, ID  string
	Singleton bool
}

// Ticket returns a text that lets its holder follow s as who, and do nothing
// else. It is stored nowhere, so any gateway that has the secret honours it.
func Ticket(secret string, who Identity, s Stream) (ticket string, expires time.Time) {
	expires = time.Now().Add(ticketLife).Truncate(time.Second)
	if !who.Expires.IsZero() && who.Expires.Before(expires) {
		expires = who.Expires
	}
	payload := inURL.EncodeToString(fmt.Appendf(nil, "%d %t %s", expires.Unix(), who.Issued, who.Name))
	return payload + "." + seal(secret, payload, s), expires
}

// Redeem returns who a ticket for s was given to. The identity has no grants.
func Redeem(secret, ticket string, s Stream) (Identity, *call.Error) {
	payload, mark, _ := strings.Cut(ticket, ".")
	if !hmac.Equal([]byte(mark), []byte(seal(secret, payload, s))) {
		return Identity{}, errTicket
	}
	text, err := inURL.DecodeString(payload)
	parts := strings.SplitN(string(text), " ", 3)
	if err != nil || len(parts) != 3 {
		return Identity{}, errTicket
	}
	seconds, err := strconv.ParseInt(parts[0], 10, 64)
	expires := time.Unix(seconds, 0)
	if err != nil || !time.Now().Before(expires) {
		return Identity{}, errTicketExpired
	}
	return Identity{Name: parts[2], Issued: parts[1] == "true", Expires: expires}, nil
}

// seal begins with a word of its own, because the secret also signs the link's proofs.
func seal(secret, payload string, s Stream) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(fmt.Appendf(nil, "ticket %q %q %q %t", payload, s.Type, s.ID, s.Singleton))
	return inURL.EncodeToString(mac.Sum(nil))
}
