package remote

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/shardkeel/shardkeel/internal/entity"
	"github.com/shardkeel/shardkeel/internal/entity/index"
	"github.com/shardkeel/shardkeel/internal/storage/record"
	"github.com/shardkeel/shardkeel/internal/wire/call"
	"github.com/shardkeel/shardkeel/internal/wire/key"
)

const maxIndexes = 64

type indexSpec struct {
	Name      string         `json:"name"`
	Version   *int           `json:"version"`
	Key       key.Shape      `json:"key"`
	Value     jsontext.Value `json:"value"`
	Public    bool           `json:"public"`
	ByCaller  bool           `json:"by_caller"`
	Authorize bool           `json:"authorize"`
}

func (x *indexSpec) check() error {
	if err := cmp.Or(checkKeyed(x.Name, x.Key), checkVersion("version", x.Version)); err != nil {
		return err
	} else if _, err := compile(x.Value); err != nil {
		return fmt.Errorf("its value: %w", err)
	}
	switch {
	case x.ByCaller && (!x.Public || x.Key[0].Kind != key.String):
		return errors.New("by_caller is for a public index whose key begins with a string")
	case x.Authorize && !x.Public:
		return errors.New("it has authorize, and no route; make it public")
	}
	return nil
}

func (x *indexSpec) form() string { return record.IndexForm(x.Key, outline(x.Value)) }

func (t *typeSpec) checkIndexes() error {
	switch {
	case len(t.Indexes) > maxIndexes:
		return fmt.Errorf("it has %d indexes; declare at most %d", len(t.Indexes), maxIndexes)
	case slices.Contains(t.Indexes, nil):
		return errors.New("an index is null")
	case t.Singleton && len(t.Indexes) > 0:
		return errors.New("a singleton takes no indexes")
	}
	for i, x := range t.Indexes {
		err := x.check()
		if slices.ContainsFunc(t.Indexes[:i], func(other *indexSpec) bool {
			return other.Name == x.Name && orFirst(other.Version) == orFirst(x.Version)
		}) {
			err = errors.New("it is declared twice; keep one, or give the new one a higher version")
		}
		if err != nil {
			return fmt.Errorf("index %.80q: %w", x.Name, err)
		}
	}
	// Manifests with one digest must publish one description.
	slices.SortFunc(t.Indexes, func(a, b *indexSpec) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(orFirst(a.Version), orFirst(b.Version)))
	})
	return nil
}

// indexed is what a state gives one index. It repeats the declaration, since
// the endpoint may have been deployed anew since the worker read its manifest.
type indexed struct {
	indexSpec
	Entries list[entrySpec] `json:"entries"`
}

type entrySpec struct {
	Key   jsontext.Value `json:"key"`
	Value jsontext.Value `json:"value"`
}

// isFor reports whether the entries are those of a declared index. A schema is mostly repeated byte for byte.
func (x *indexed) isFor(declared *indexSpec, form string) bool {
	return x.Name == declared.Name && orFirst(x.Version) == orFirst(declared.Version) &&
		slices.Equal(x.Key, declared.Key) && (bytes.Equal(x.Value, declared.Value) || x.form() == form)
}

// indexMemo is what a handler's reply leaves for the making of its entries.
type indexMemo struct {
	// state is the one that the reply has given, if any, and indexes are its.
	state   []byte
	indexes []indexed
	durable bool
}

// indexer makes the entries of a type's indexes.
type indexer struct {
	*endpoint
	spec *typeSpec
	// hosted are in the order of the spec's.
	hosted []*entity.Index
}

func (e *endpoint) addIndexes(t *entity.Type, spec *typeSpec) {
	for _, x := range spec.Indexes {
		hosted := &entity.Index{Value: compact(x.Value), Index: call.Index{
			Name: x.Name, Version: orFirst(x.Version), Key: x.Key, Form: x.form(), Public: x.Public, ByCaller: x.ByCaller, Authorizes: x.Authorize,
		}}
		if x.Authorize {
			hosted.Authorize = e.queryAuthorizer(spec, &hosted.Index)
		}
		t.Indexes = append(t.Indexes, hosted)
	}
	t.Entries = indexer{e, spec, t.Indexes}.entries
}

// entries takes them from the reply that has made the state. If there is none, or it lacks an index, it asks.
func (x indexer) entries(t *entity.Turn, state []byte) ([]index.Entry, error) {
	if !given(state) {
		return nil, nil
	}
	memo, _ := t.Memo.(indexMemo)
	if !bytes.Equal(state, memo.state) {
		memo.indexes = nil
	}
	entries, err := x.collect(memo.indexes)
	if !errors.As(err, new(*skew)) {
		return entries, err
	}
	// It is told nothing of the call, which a build does not have.
	posted := turn{Kind: kindIndex, Type: x.spec.Name, ID: t.ID, State: state, StateVersion: x.spec.stateVersion(), Time: stamp(t.Now())}
	r, err := x.post(t.Context(), posted, terms{durable: memo.durable})
	if err != nil {
		return nil, noRejection("an index turn", err)
	} else if given(r.Result) || given(r.State) || r.hasEffects() {
		return nil, errors.New("the reply to an index turn has the result null, and nothing else but indexes")
	}
	entries, err = x.collect(r.Indexes)
	return entries, x.waitOut(t.Context(), &posted, err)
}

// collect passes over the indexes that the worker's manifest lacks.
func (x indexer) collect(replied []indexed) (entries []index.Entry, _ error) {
	for i, hosted := range x.hosted {
		fits := func(r indexed) bool { return r.isFor(x.spec.Indexes[i], hosted.Form) }
		at := slices.IndexFunc(replied, fits)
		if at < 0 {
			return nil, &skew{fmt.Sprintf("gives no entries for version %d of the index %q as the worker's manifest declares it", hosted.Version, hosted.Name)}
		} else if slices.ContainsFunc(replied[at+1:], fits) {
			return nil, fmt.Errorf("the reply has version %d of index %q twice", hosted.Version, hosted.Name)
		}
		for n, entry := range replied[at].Entries {
			k, err := hosted.Key.FromJSON(entry.Key)
			if err != nil {
				err = fmt.Errorf("entries[%d]: %w", n, err)
			}
			entries = append(entries, index.Entry{Index: &hosted.Index, Key: k, Value: orEmpty(entry.Value), Err: err})
		}
	}
	return entries, nil
}

// queried names the index of a query that is to be judged.
type queried struct {
	Name    string    `json:"name"`
	Version int       `json:"version"`
	Key     key.Shape `json:"key"`
}

func (e *endpoint) queryAuthorizer(spec *typeSpec, x *call.Index) entity.Handler {
	return func(t *entity.Turn, _ []byte) (_, _ []byte, _ error) {
		var encoded key.Range
		if err := json.Unmarshal(t.Input, &encoded); err != nil {
			return nil, nil, fmt.Errorf("read the query's range: %w", err)
		}
		keys, err := decodeRange(x.Key, encoded)
		if err != nil {
			return nil, nil, fmt.Errorf("read the query's range: %w", err)
		}
		posted := turn{
			Kind: kindAuthorizeIndex, Type: spec.Name, Index: &queried{x.Name, x.Version, x.Key},
			Caller: t.Caller(), Claims: claims(t.Claims()), Time: stamp(t.Now()),
		}
		if posted.Input, err = json.Marshal(keys); err != nil {
			return nil, nil, fmt.Errorf("encode the query's range: %w", err)
		}
		return nil, nil, verdict(e.post(t.Context(), posted, terms{}))
	}
}
