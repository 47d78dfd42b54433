package auth

import (
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/testing/apitest"
)

func TestATicketCarriesClaimsUnread(t *testing.T) {
	issuer, key, room := new(apitest.Issuer), apitest.NewKey(t, "1"), Stream{Type: "room", ID: "a"}
	issuer.Publish(key)
	gateway := Credentials{JWT: verifierOf(issuer)}
	sign := func(pad int) string {
		return apitest.Sign(t, key, map[string]any{"sub": strings.Repeat("s", maxSubjectBytes), "tenant": "acme corp", "pad": strings.Repeat("p", pad)})
	}
	longest := sign((maxTokenBytes-len(sign(0)))*3/4 - 1)
	for _, token := range []string{sign(0), longest} {
		bearer, err := gateway.JWT.Verify(t.Context(), token)
		if err != nil || !strings.Contains(bearer.Claims, `"tenant":"acme corp"`) {
			t.Fatalf("got the claims %.80q, %v", bearer.Claims, err)
		}
		ticket, _ := Ticket("secret", bearer, room)
		if who, err := gateway.Redeem(t.Context(), "secret", ticket, room); err != nil || who.Claims != bearer.Claims {
			t.Errorf("a ticket of %d bytes gives the claims %.80q, %v", len(ticket), who.Claims, err)
		}
		parts := strings.Split(ticket, ".")
		for _, part := range parts {
			if text, err := inURL.DecodeString(part); err != nil || strings.Contains(string(text), "acme corp") {
				t.Errorf("the ticket shows the claims, or is unfit for a URL: %v", err)
			}
		}

		// An earlier release gives tickets of this form.
		bare := parts[0] + "." + signature("secret", parts[0], room)
		if _, err := gateway.Redeem(t.Context(), "secret", bare, room); err != errTicket {
			t.Errorf("a JWT's ticket without claims: got %v", err)
		}
	}
	if n := gateway.JWT.verified.Len(); n != 1 {
		t.Errorf("%d tokens are remembered, want only the small one", n)
	}
	if _, err := gateway.Redeem(t.Context(), "secret", strings.Repeat("t", maxTicketBytes+1), room); err != errTicketTooLong {
		t.Errorf("an overlong ticket: got %v", err)
	}
}
