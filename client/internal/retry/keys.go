package retry

import (
	"bytes"
	"encoding/json"
	"io"
)

// A key that the client has made must not leave its caller worse off than no key would.
// A problem's field "key" marks the refusals where it could.
const (
	// keyRefused says that the call would be taken with no key. The type is local, or
	// the entity keeps as many large results as it may, which can last for a day.
	keyRefused = "refused"
	// keyNeeded marks a failure after commands of the handler's own, which a call with another key would make again.
	keyNeeded = "needed"
)

// makeUnknown changes the problem's outcome to what a call with no key would have got.
func (a *attempt) makeUnknown() {
	var fields map[string]json.RawMessage
	_ = json.NewDecoder(a.resp.Body).Decode(&fields) // judge has read an object from it
	fields["outcome"] = json.RawMessage(`"unknown"`)
	body, _ := json.Marshal(fields)
	a.resp.Body, a.resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	a.resp.Header.Del("Content-Length")
	a.problem.Outcome, a.mayHaveApplied = "unknown", true
}
