package openapi

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const responsePrefix = "#/components/responses/"

// addRejections lists a method's declared rejections under their statuses, for people, and in x-rejections, for programs.
func (b *builder) addRejections(op *operation, declared []call.Cause) {
	var listed []call.Cause
	responses := at(op.body, "responses")
	for _, r := range declared {
		if r.Status < 400 || r.Status > 499 || slices.ContainsFunc(listed, func(l call.Cause) bool { return l.Status == r.Status && l.Code == r.Code }) {
			continue
		}
		listed = append(listed, r)
		status := strconv.Itoa(r.Status)
		response := at(responses, status)
		if response == nil {
			response = maps.Clone(at(b.doc, "components", "responses", "Rejected"))
			response["description"] = "The handler refused the call, and nothing was applied."
		} else if shared := componentOf(response, responsePrefix); shared != "" {
			response = at(b.doc, "components", "responses", shared)
		}
		response = maps.Clone(response)
		response["description"] = fmt.Sprintf("%s\n\n`%s`: %s", response["description"], r.Code, r.Detail)
		responses[status] = response
	}
	if listed != nil {
		op.body["x-rejections"] = listed
	}
}
