// Package hosthook lets the stock worker host types that no Go declaration
// describes. The root package sets Host, and so need export nothing for it.
package hosthook

import (
	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/node"
)

// Host adds types to an *App that has not run. Run calls prepare before the
// worker listens or joins.
var Host func(app any, types []*entity.Type, prepare func(*node.Worker) error)
