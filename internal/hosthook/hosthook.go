// Package hosthook lets the stock worker host types that no Go declaration
// describes. The root package sets these functions, and so need export nothing for it.
package hosthook

import (
	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/node"
)

var (
	// Host adds types to an *App that has not run. Run calls prepare before the
	// worker listens or joins.
	Host func(app any, types []*entity.Type, prepare func(*node.Worker) error)
	// Reserved reports whether a name belongs to a built-in type.
	Reserved func(name string) bool
)
