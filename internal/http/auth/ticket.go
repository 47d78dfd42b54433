package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// ticketLife limits how long a ticket that leaks into a proxy's log can be used.
const ticketLife = 15 * time.Minute

var (
	errTicket          = refusal("the ticket is not one for this stream; get one from GET …/_ticket beside it")
	errTicketExpired   = refusal("the ticket has expired; get a new one from GET …/_ticket")
	errTicketWithdrawn = refusal("the key or JWT that got this ticket no longer opens this stream; get a new ticket with one that does")

	inURL = base64.RawURLEncoding
)

// Stream names the events of one entity or singleton.
type Stream struct {
	Type, ID  string
	Singleton bool
}

// Ticket returns a text that lets its holder follow s as who, and do nothing
// else. It is stored nowhere, so any gateway that has the secret, and still
// admits who, honours it.
func Ticket(secret string, who Identity, s Stream) (ticket string, expires time.Time) {
	expires = time.Now().Add(ticketLife).Truncate(time.Second)
	if !who.Expires.IsZero() && who.Expires.Before(expires) {
		expires = who.Expires
	}
	payload := inURL.EncodeToString(fmt.Appendf(nil, "%d %t %s %s", expires.Unix(), who.Issued, tag(secret, who.Credential), who.Name))
	return payload + "." + signature(secret, payload, s), expires
}

// Credentials are the callers that a gateway admits.
type Credentials struct {
	Keys config.Keys
	JWT  *Verifier // or nil
}

// Redeem returns who a ticket for s was given to, if what that caller showed
// would still open s. The identity has no grants.
func (c Credentials) Redeem(ctx context.Context, secret, ticket string, s Stream) (Identity, *call.Error) {
	payload, mark, _ := strings.Cut(ticket, ".")
	if !hmac.Equal([]byte(mark), []byte(signature(secret, payload, s))) {
		return Identity{}, errTicket
	}
	text, err := inURL.DecodeString(payload)
	parts := strings.SplitN(string(text), " ", 4)
	if err != nil || len(parts) != 4 {
		return Identity{}, errTicket
	}
	seconds, err := strconv.ParseInt(parts[0], 10, 64)
	who := Identity{Name: parts[3], Issued: parts[1] == "true", Expires: time.Unix(seconds, 0)}
	if err != nil || !time.Now().Before(who.Expires) {
		return Identity{}, errTicketExpired
	}

	matches := func(credential [sha256.Size]byte) bool { return tag(secret, credential) == parts[2] }
	if who.Issued && c.JWT != nil {
		if err := c.JWT.checkCredential(ctx, matches); err != nil {
			return Identity{}, err
		}
		return who, nil
	}
	for _, key := range c.Keys {
		if !who.Issued && key.Name == who.Name && matches(key.Digest) && key.Grants.Cover(config.ScopeRead, s.Type, s.ID) {
			return who, nil
		}
	}
	return Identity{}, errTicketWithdrawn
}

// tag names a credential. It is keyed, so that a ticket is no help in guessing a key's secret.
func tag(secret string, credential [sha256.Size]byte) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(fmt.Appendf(nil, "credential %x", credential))
	return inURL.EncodeToString(mac.Sum(nil)[:16])
}

// signature prefixes its input with "ticket", because the secret also signs the link's proofs.
func signature(secret, payload string, s Stream) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(fmt.Appendf(nil, "ticket %q %q %q %t", payload, s.Type, s.ID, s.Singleton))
	return inURL.EncodeToString(mac.Sum(nil))
}
