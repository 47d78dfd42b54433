package shardkeel

import (
	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/hosthook"
	"github.com/shardkeel/shardkeel/internal/node"
	"github.com/shardkeel/shardkeel/internal/router"
)

func init() {
	hosthook.Host = func(app any, types []*entity.Type, prepare func(*node.Worker) error) {
		a := app.(*App)
		defer a.beforeRun("remote types were added")()
		a.undeclared = append(a.undeclared, types...)
		a.pools = append(a.pools, func(*router.Registry) error { return prepare(a.worker) })
	}
}
