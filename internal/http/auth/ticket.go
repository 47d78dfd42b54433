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
	"github.com/shardkeel/shardkeel/internal/wire/flow"
)

const (
	// ticketLife limits how long a ticket that leaks into a proxy's log can be used.
	ticketLife = 15 * time.Minute
	// A ticket is about as long as its JWT, so every token that is admitted gets one within this.
	maxTicketBytes = maxTokenBytes + 2<<10
)

var (
	errTicket          = refusal("the ticket is not one for this stream; get one from GET …/_ticket beside it")
	errTicketTooLong   = refusal("the ticket is longer than 30 KiB, which none is; send the one from GET …/_ticket as it is")
	errTicketExpired   = refusal("the ticket has expired; get a new one from GET …/_ticket")
	errTicketWithdrawn = refusal("the key or JWT that got this ticket no longer opens this stream; get a new ticket with one that does")

	inURL = base64.RawURLEncoding
)

// Stream names the events of one entity, singleton or run.
type Stream struct {
	Type, ID  string
	Singleton bool
}

// name is the one that a scope has. For a run that is its workflow's.
func (s Stream) name() string {
	name, _ := flow.Name(s.Type)
	return name
}

// OpensTo reports whether grants cover the stream.
func (s Stream) OpensTo(grants config.Grants) bool {
	return grants.Cover(config.ScopeRead, s.name(), s.ID, call.EventsMethod)
}

// ShowsView reports whether grants cover the view, with which the stream begins.
func (s Stream) ShowsView(grants config.Grants) bool {
	return grants.Cover(config.ScopeRead, s.name(), s.ID, call.ViewMethod)
}

// grants covers the stream, and nothing else but perhaps its view.
func (s Stream) grants(withView bool) config.Grants {
	g := config.Grant{Scopes: config.ScopeRead, Name: s.name(), Method: call.EventsMethod, Prefix: s.ID, Exact: !s.Singleton}
	grants := config.Grants{g}
	if withView {
		g.Method = call.ViewMethod
		grants = append(grants, g)
	}
	return grants
}

// Ticket returns a text that lets its holder follow s as who, and do nothing
// else. It is stored nowhere, so any gateway that has the secret, and still
// admits who, honours it.
//
// A key's ticket is head.signature. A JWT's is head.sealed.signature, since a
// gateway cannot look up what the token said, as it can a key's scopes.
func Ticket(secret string, who Identity, s Stream) (ticket string, expires time.Time) {
	expires = time.Now().Add(ticketLife).Truncate(time.Second)
	if !who.Expires.IsZero() && who.Expires.Before(expires) {
		expires = who.Expires
	}
	payload := inURL.EncodeToString(fmt.Appendf(nil, "%d %t %s %s", expires.Unix(), who.Issued, tag(secret, who.Credential), who.Name))
	if who.Issued {
		payload += "." + seal(secret, payload, fmt.Sprintf("%t %s", s.ShowsView(who.Grants), who.Claims))
	}
	return payload + "." + signature(secret, payload, s), expires
}

// Credentials are the callers that a gateway admits.
type Credentials struct {
	Keys config.Keys
	JWT  *Verifier // or nil
}

// Redeem returns who a ticket for s was given to, if what that caller showed
// would still open s. The identity's grants tell whether it may see the view.
func (c Credentials) Redeem(ctx context.Context, secret, ticket string, s Stream) (Identity, *call.Error) {
	if len(ticket) > maxTicketBytes {
		return Identity{}, errTicketTooLong
	}
	dot := strings.LastIndexByte(ticket, '.')
	if dot < 0 || !hmac.Equal([]byte(ticket[dot+1:]), []byte(signature(secret, ticket[:dot], s))) {
		return Identity{}, errTicket
	}
	head, sealed, _ := strings.Cut(ticket[:dot], ".")
	text, err := inURL.DecodeString(head)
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
		// A ticket without claims is refused, or Authorize would judge the subject by none.
		token, ok := unseal(secret, head, sealed)
		if !ok {
			return Identity{}, errTicket
		}
		if err := c.JWT.checkCredential(ctx, matches); err != nil {
			return Identity{}, err
		}
		withView, claims, _ := strings.Cut(token, " ")
		who.Grants, who.Claims = s.grants(withView == "true"), claims
		return who, nil
	}
	for _, key := range c.Keys {
		if !who.Issued && key.Name == who.Name && matches(key.Digest) && s.OpensTo(key.Grants) {
			who.Grants, who.Credential = s.grants(s.ShowsView(key.Grants)), key.Digest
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
