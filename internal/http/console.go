package httpapi

import (
	"path"

	"github.com/shardkeel/shardkeel/internal/http/console"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

// maxConsoleStreams bounds the event streams of the admin address, which are for people.
const maxConsoleStreams = 100

func consolePage(x *exchange) *call.Error { return x.writeConsole(console.Page) }

func consoleFile(x *exchange) *call.Error { return x.writeConsole(path.Base(x.r.URL.Path)) }

func (x *exchange) writeConsole(name string) *call.Error {
	body, contentType, ok := console.File(name)
	if !ok {
		return call.Errorf(call.CodeNotFound, "the console has no such file; open / to load it")
	}
	h := x.w.Header()
	h["Cache-Control"] = noStore // or an upgrade could mix two versions' files
	h.Set("Content-Security-Policy", console.Policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	x.writeShared([]string{contentType}, body)
	return nil
}
