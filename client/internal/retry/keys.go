package retry

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
)

// A key that the client has made must not leave its caller worse off than no key would. These are the
// refusals where it could. Others have the same codes, so only the detail tells, and the tests get each from a real worker.

// refusesKeys recognizes the answer of a local type.
func (a *attempt) refusesKeys() bool {
	return a.problem.Code == "invalid_request" && strings.HasPrefix(a.problem.Detail, "a local region has no fenced commit")
}

// hasNoRoomForKey recognizes an entity that keeps as many large results as it may, which can last for a day.
func (a *attempt) hasNoRoomForKey() bool {
	return a.problem.Code == "busy" && strings.Contains(a.problem.Detail, "SHARDKEEL_MAX_KEPT_RESULT_BYTES")
}

// needsSameKey recognizes a failure after commands of the handler's own, which a call with another key would make again.
func (a *attempt) needsSameKey() bool {
	return strings.HasSuffix(a.problem.Detail, "repeat it only with the same idempotency key")
}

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
