package openapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/webhook"
)

const webhookPath = "/v1/hooks/{name}"

// addWebhooks adds a path for each webhook, which is published as a service with no description.
func (b *builder) addWebhooks(all []Published) {
	var names []string
	for _, p := range all {
		if name, is := webhook.Name(p.Name); is && call.ValidName(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names) // so that which of two gets a number does not depend on whose workers are up
	for _, name := range names {
		op := maps.Clone(at(b.doc, "paths", webhookPath, "post"))
		op["operationId"] = b.claims.free(name+"_webhook", operationClaims)
		op["summary"] = fmt.Sprintf("%s: %s", op["summary"], name)
		at(b.doc, "paths")[strings.Replace(webhookPath, "{name}", name, 1)] = object{"post": op}
	}
}
