package shardkeel

import (
	"github.com/shardkeel/shardkeel/internal/node"
	"github.com/shardkeel/shardkeel/internal/process/config"
	"github.com/shardkeel/shardkeel/internal/storage"
	"github.com/shardkeel/shardkeel/internal/testhook"
)

func init() {
	testhook.NewApp = func(s storage.Store, options any) any {
		in := settings{env: config.Env{}}
		for _, option := range options.([]Option) {
			option.apply(&in)
		}
		a := newApp(in)
		a.standIn = s
		return a
	}
	testhook.Client = func(app any) *node.Client { return app.(*App).worker.Client }
	testhook.Outside = func(app any, caller string) any {
		c := *app.(*App).cluster
		c.outsider = &caller
		return &c
	}
	testhook.Event = func(event any) (string, string, func([]byte, any) error) {
		e := event.(interface{ declaration() *eventDecl }).declaration()
		return e.owner.name, e.name, e.data.Decode
	}
}

func (e *EventType[T]) declaration() *eventDecl { return e.decl }
