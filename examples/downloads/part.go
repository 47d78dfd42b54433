package main

import (
	"errors"
	"os"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

// PartID is a file's name and an offset.
type PartID string

// Part is a range of a file.
type Part struct {
	Name   FileName `json:"name"`
	Offset int64    `json:"offset"`
	Length int64    `json:"length"`
}

// PartWorker is local, because a part is short work with nothing to remember.
// It runs on the node of its download, and costs Redis nothing.
var (
	PartWorker = sk.Entity[PartID, sk.None]("part", sk.Local(), sk.MaxIdle(time.Minute), sk.JobsDispatcher)
	Fetch      = sk.Command[Part, sk.None](PartWorker, "fetch")
)

func hostParts(app *sk.App, server *fileServer, target *os.Root) {
	Fetch.Handle(app, func(t *sk.Turn, _ *sk.None, part Part) (sk.None, error) {
		t.Passivate() // Only if the turn succeeds; MaxIdle clears away the others.
		data, err := server.read(t.Context(), part)
		if err != nil {
			return sk.None{}, err
		}
		return sk.None{}, save(target, part, data)
	})
}

// save syncs, so that a download's progress never counts bytes that a crash can lose.
func save(target *os.Root, part Part, data []byte) error {
	file, err := target.OpenFile(string(part.Name), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, part.Offset)
	return errors.Join(err, file.Sync(), file.Close())
}
