// Command listworker hosts the lists that package history judges. Unlike a
// built-in type's, its handler can go wrong after it has changed the state.
package main

import (
	"context"
	"errors"
	"net/http"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/process/program"
)

type list struct {
	Values []int64 `json:"values"`
}

type appendInput struct {
	Value int64 `json:"value"`
	// Then is what the handler does once it has appended.
	Then string `json:"then,omitempty"`
}

var (
	lists    = sk.Entity[string, list]("list", sk.Deletable())
	appendTo = sk.Command[appendInput, list](lists, "append", sk.Public)
	read     = sk.Query[sk.None, list](lists, "read", sk.Public)
)

func main() {
	program.Main("listworker", "The fault tests' worker.", config.Help(config.Worker{}), func(ctx context.Context) error {
		app := sk.NewApp()
		appendTo.Handle(app, handleAppend)
		read.Handle(app, func(_ *sk.Turn, l *list, _ sk.None) (list, error) { return *l, nil })
		return app.Run(ctx)
	})
}

func handleAppend(t *sk.Turn, l *list, in appendInput) (list, error) {
	l.Values = append(l.Values, in.Value)
	switch in.Then {
	case "reject":
		return list{}, sk.Reject(http.StatusConflict, "rejected", "the caller asked for a rejection")
	case "fail":
		return list{}, errors.New("the caller asked for an error")
	case "panic":
		panic("the caller asked for a panic")
	case "hang":
		<-t.Context().Done()
	}
	return *l, nil
}
