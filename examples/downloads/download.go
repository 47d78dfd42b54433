package main

import (
	"fmt"
	"net/http"
	"regexp"

	sk "github.com/shardkeel/shardkeel"
)

const partSize = 64 << 10

// FileName names a file on the server, and its download.
type FileName string

var plainName = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

// Progress is the state of a download.
type Progress struct {
	Size  int64 `json:"size"`
	Saved int64 `json:"saved"`
}

func (p Progress) done() bool { return p.Saved == p.Size }

// DownloadWorker is sharded, because a download's progress must outlive any node.
var (
	DownloadWorker = sk.Entity[FileName, Progress]("download", sk.StorageDispatcher)
	Start          = sk.Command[sk.None, Progress](DownloadWorker, "start", sk.Public)
	Advance        = sk.Command[sk.None, Progress](DownloadWorker, "advance")
	Watch          = sk.View[Progress](DownloadWorker)
)

func hostDownloads(app *sk.App, server *fileServer) {
	Start.Handle(app, func(t *sk.Turn, p *Progress, _ sk.None) (Progress, error) {
		name := DownloadWorker.ID(t)
		if !plainName.MatchString(string(name)) {
			return *p, sk.Reject(http.StatusBadRequest, "bad_name", "a name has letters, digits, dots and dashes")
		}
		if p.Size > 0 {
			return *p, nil
		}
		size, err := server.size(t.Context(), name)
		if err == nil && size <= 0 {
			err = sk.Reject(http.StatusNotFound, "no_such_file", "the file is missing or empty")
		}
		p.Size = size
		return *p, err
	})
	Advance.Handle(app, advance)
	Watch.Handle(app, func(_ *sk.Turn, p *Progress) (Progress, error) { return *p, nil })
}

// advance saves the next part. The call is not part of this turn's commit, so
// after a crash a part can be fetched twice, which writes the same bytes again.
func advance(t *sk.Turn, p *Progress, _ sk.None) (Progress, error) {
	if p.done() {
		return *p, nil
	}
	part := Part{Name: DownloadWorker.ID(t), Offset: p.Saved, Length: min(partSize, p.Size-p.Saved)}
	if _, err := Fetch.Ask(t, PartID(fmt.Sprint(part.Name, "@", part.Offset)), part); err != nil {
		return *p, err
	}
	p.Saved += part.Length
	return *p, nil
}
