package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const maxKeyBytes = 255

// Status says what became of a request that succeeded.
type Status string

// The statuses, as the REST API spells them.
const (
	Stored    Status = "stored"
	Duplicate Status = "duplicate"
	Ignored   Status = "ignored"
)

// Command is what a handler makes of a request.
type Command struct {
	Type string `json:"type"`
	// Singleton says that Type names one. ID is then empty.
	Singleton bool   `json:"singleton,omitempty"`
	ID        string `json:"id,omitempty"`
	Method    string `json:"method"`
	// Key and Input travel beside the JSON, which would alter their bytes.
	Key   string `json:"-"`
	Input []byte `json:"-"`
}

// wireCommand is the first line of an encoded Command. The key and the input follow it.
type wireCommand struct {
	Command
	KeyBytes uint `json:"key_bytes"`
}

// Check refuses a command that cannot be stored. Its key, id and input come from the request, so the fault is the sender's.
func (c *Command) Check() *call.Error {
	switch {
	case c.Key == "" || len(c.Key) > maxKeyBytes:
		return call.Errorf(call.CodeInvalidRequest,
			"the key that tells this event from others has %d bytes, and needs 1 to %d; send the event's id", len(c.Key), maxKeyBytes)
	case len(c.Input) > MaxBytes:
		return call.Errorf(call.CodeTooLarge, "the request leads to an input of %d bytes, and the limit is %d", len(c.Input), MaxBytes)
	case c.Singleton:
		return nil
	}
	if err := call.CheckID(c.ID); err != nil {
		return call.Errorf(err.Code, "the request names no possible %s: %s", c.Type, err.Detail)
	}
	return nil
}

// Encode returns a routee's result.
func (c *Command) Encode() []byte {
	line, _ := json.Marshal(wireCommand{*c, uint(len(c.Key))}) // plain data
	return bytes.Join([][]byte{line, []byte("\n"), []byte(c.Key), c.Input}, nil)
}

// DecodeCommand undoes Encode.
func DecodeCommand(result []byte) (*Command, error) {
	line, rest, _ := bytes.Cut(result, []byte("\n"))
	var c wireCommand
	if err := json.Unmarshal(line, &c); err != nil {
		return nil, fmt.Errorf("decode a webhook's command: %w", err)
	}
	if c.KeyBytes == 0 || c.KeyBytes > uint(len(rest)) {
		return nil, fmt.Errorf("decode a webhook's command: it has a key of %d bytes among %d", c.KeyBytes, len(rest))
	}
	c.Key, c.Input = string(rest[:c.KeyBytes]), rest[c.KeyBytes:]
	return &c.Command, nil
}

// Request returns the call that stores the command of the named webhook. It is not
// External, since the handler was the check: the method need not be public, and Authorize is not asked.
func (c *Command) Request(name string, keep time.Duration) *call.Request {
	return &call.Request{
		Type: c.Type, Singleton: c.Singleton, ID: c.ID, Method: c.Method, Kind: call.Command, Async: true, FromHandler: true, Input: c.Input,
		// No Go caller can set a scope. A JWT's subject could equal this one, but no key from REST begins so.
		Key: call.Key{Scope: Service(name), Value: "\thook\t" + c.Key, Keep: keep},
	}
}
