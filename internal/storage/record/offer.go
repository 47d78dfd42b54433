package record

import (
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

// Service is a service in the catalog.
type Service struct {
	Name     string        `json:"name"`
	Strategy call.Strategy `json:"strategy"`
	Public   bool          `json:"public,omitempty"`
	Methods  []string      `json:"methods"`
	API      API           `json:"api,omitzero"`
	// Timeouts has those of the methods that have their own.
	Timeouts map[string]time.Duration `json:"timeouts_ns,omitempty"`
	// Webhook is set where the routees are a webhook's, under the name that webhook.Service gives.
	Webhook webhook.Limits `json:"webhook,omitzero"`
}

// Offer is the routees that one member has registered for one service. It is
// one record, so a pool is published whole or not at all.
type Offer struct {
	Member  string   `json:"-"`
	Service Service  `json:"service"`
	Routees []string `json:"routees"`

	stored string
}

// OfferKey is an offer's key in View.Offers.
func OfferKey(uid, service string) string { return uid + "/" + service }

// Offer replaces a member's routees of a service, and puts the service in the catalog.
func (c *ViewChange) Offer(v *View, m *Member, s Service, routees []string) {
	key, old := OfferKey(m.UID, s.Name), ""
	held := false
	if o := v.Offers[key]; o != nil {
		old, held = o.stored, o.Service.API.Digest == s.API.Digest
	}
	// A description that nothing holds yet may be dropped before this applies.
	if text := v.APIs[s.API.Digest]; text != "" && !held {
		c.Expect(sectionAPI+"/"+s.API.Digest, text)
	}
	c.publish(v, s.API)
	c.Expect(sectionStatus+"/"+m.UID, m.stored)
	c.Swap(sectionOffer+"/"+key, old, encode(Offer{Service: s, Routees: routees}))
	c.Set(sectionService+"/"+s.Name, encode(s))
}

// Withdraw removes an offer.
func (c *ViewChange) Withdraw(o *Offer) {
	c.Swap(sectionOffer+"/"+OfferKey(o.Member, o.Service.Name), o.stored, "")
}
