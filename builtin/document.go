package builtin

import (
	"encoding/json"
	"errors"
	"net/http"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/builtin/internal/jsondoc"
)

// DocumentID names a document.
type DocumentID string

// A documentState is stored as the document itself. It stays text throughout, so
// that numbers and strings come back as they were sent.
type documentState struct{ json.RawMessage }

var (
	// Document is any JSON value. Each of its commands gives the new document,
	// and merge and patch take an absent one for {}.
	Document = sk.Entity[DocumentID, documentState]("document", sk.Deletable())
	// DocumentPut replaces the document.
	DocumentPut = sk.Command[json.RawMessage, json.RawMessage](Document, "put", sk.Public)
	// DocumentMerge applies a JSON Merge Patch (RFC 7396).
	DocumentMerge = sk.Command[json.RawMessage, json.RawMessage](Document, "merge", sk.Public)
	// DocumentPatch applies a JSON Patch (RFC 6902), wholly or not at all. It
	// rejects with 400 "invalid_input", 409 "patch_failed" or 413 "too_large".
	DocumentPatch = sk.Command[json.RawMessage, json.RawMessage](Document, "patch", sk.Public)
	// DocumentView gives the document.
	DocumentView = sk.View[json.RawMessage](Document)
)

func hostDocument(app *sk.App) {
	DocumentPut.Handle(app, edit(func(_, document []byte) ([]byte, error) { return document, nil }))
	DocumentMerge.Handle(app, edit(jsondoc.Merge))
	DocumentPatch.Handle(app, edit(jsondoc.Patch))
	DocumentView.Handle(app, func(_ *sk.Turn, d *documentState) (json.RawMessage, error) { return d.RawMessage, nil })
}

// edit makes a handler of a function from the old document and the input to the
// new document.
func edit(apply func(document, input []byte) ([]byte, error)) func(*sk.Turn, *documentState, json.RawMessage) (json.RawMessage, error) {
	return func(_ *sk.Turn, d *documentState, in json.RawMessage) (json.RawMessage, error) {
		if d.RawMessage == nil {
			d.RawMessage = json.RawMessage("{}")
		}
		document, err := apply(d.RawMessage, in)
		switch {
		case errors.Is(err, jsondoc.ErrMalformed):
			return nil, sk.Reject(http.StatusBadRequest, "invalid_input", err.Error())
		case errors.Is(err, jsondoc.ErrConflict):
			return nil, sk.Reject(http.StatusConflict, "patch_failed", err.Error())
		case errors.Is(err, jsondoc.ErrTooLarge):
			return nil, sk.Reject(http.StatusRequestEntityTooLarge, "too_large", err.Error())
		}
		d.RawMessage = document
		return document, err
	}
}
