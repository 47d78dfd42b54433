package shardkeel

import "github.com/shardkeel/shardkeel/internal/entity"

// Authorize sets a check that runs in an entity's turn before every call from the
// REST API but a keyed call's replay, again when a stored command runs, and while an
// event stream is open. The method is a command's or a query's name, or "view",
// "delete" or "events". To refuse, return a [Reject] with status 403. As in a query,
// changes to the state are discarded. See [Turn.Caller].
func (e *Type[ID, S]) Authorize(app *App, check func(t *Turn, state *S, method string) error) {
	app.register(e.decl, authHook, authHandler(app, e.decl, check))
}

// Authorize is [Type.Authorize] for a singleton.
func (s *SingletonType[S]) Authorize(app *App, check func(t *Turn, state *S, method string) error) {
	app.register(s.decl, authHook, authHandler(app, s.decl, check))
}

// authHandler fails every call for a nil check, rather than letting all through.
func authHandler[S any](app *App, d *typeDecl, check func(*Turn, *S, string) error) entity.Handler {
	return func(t *entity.Turn, stored []byte) (newState, result []byte, err error) {
		var state S
		if err := d.decodeState(stored, &state); err != nil {
			return nil, nil, err
		}
		return nil, nil, handlerError(check(&Turn{app: app, decl: d, inner: t}, &state, t.Method()))
	}
}
