package shardkeel

import "testing"

var someClaims = Claims{`{"tenant":"acme","roles":[7,"site admin","billing"],"scope":"read  write","seats":3,"blank":"","gone":null,
	"realm":{"roles":["ops"],"name":"inner"},"realm.name":"whole","https://example.com/org":{"id":"o1"}}`}

func TestClaimsAreFoundByName(t *testing.T) {
	for name, want := range map[string]string{
		"tenant": "acme", "realm.name": "whole", "https://example.com/org.id": "o1",
		"Tenant": "", "seats": "", "roles": "", "realm": "", "gone": "", "tenant.id": "", "": "",
	} {
		if got := someClaims.String(name); got != want {
			t.Errorf("%q is %q, want %q", name, got, want)
		}
	}
	for claim, want := range map[[2]string]bool{
		{"tenant", "acme"}: true, {"roles", "billing"}: true, {"roles", "site admin"}: true, {"realm.roles", "ops"}: true, {"scope", "write"}: true,
		{"tenant", "acm"}: false, {"roles", "admin"}: false, {"roles", "7"}: false, {"absent", ""}: false, {"blank", ""}: false, {"scope", ""}: false,
	} {
		if someClaims.Has(claim[0], claim[1]) != want || (Claims{}).Has(claim[0], claim[1]) {
			t.Errorf("Has%q is not %t, or is true with no claims", claim, want)
		}
	}
}

func TestClaimsAreDecoded(t *testing.T) {
	var got struct{ Seats int }
	for _, c := range []Claims{someClaims, {}} {
		if err := c.Decode(&got); err != nil || got.Seats != 3 {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	if someClaims.Decode(new(struct{ Tenant int })) == nil {
		t.Error("a claim of another type was decoded")
	}
}
