package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The wallets are locked in the order of their ids, so that no transfer deadlocks.
const walletSchema = `
create table wallet (id text primary key, cents bigint not null check (cents >= 0));
create function transfer(a text, to_a bigint, b text, to_b bigint, out has_a bigint, out has_b bigint) language plpgsql as $$
begin
	update wallet set cents = cents + to_a where id = a returning cents into strict has_a;
	update wallet set cents = cents + to_b where id = b returning cents into strict has_b;
end $$`

type money struct {
	Cents int64 `json:"cents"`
}

type step struct {
	ID, Method string
	Input      money
}

// A mover runs two steps whose ids are in order and whose amounts have their signs, and fills in the balances.
type mover func(ctx context.Context, db *pgxpool.Pool, a, b *step) error

var movers = map[string]mover{
	"postgres-transaction": func(ctx context.Context, db *pgxpool.Pool, a, b *step) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			for _, s := range []*step{a, b} {
				err := tx.QueryRow(ctx, "update wallet set cents = cents + $2 where id = $1 returning cents", s.ID, s.Input.Cents).Scan(&s.Input.Cents)
				if err != nil {
					return err
				}
			}
			return nil
		})
	},
	"postgres-function": func(ctx context.Context, db *pgxpool.Pool, a, b *step) error {
		return db.QueryRow(ctx, "select * from transfer($1, $2, $3, $4)", a.ID, a.Input.Cents, b.ID, b.Input.Cents).Scan(&a.Input.Cents, &b.Input.Cents)
	},
}

// serveWallets answers a gateway's routes for a credit, a view and a transfer, in a schema of its own.
func serveWallets(role, url string) error {
	ctx := context.Background()
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return fmt.Errorf("-postgres: %w", err)
	}
	schema := pgx.Identifier{role}.Sanitize()
	config.ConnConfig.RuntimeParams["search_path"] = schema
	db, err := pgxpool.NewWithConfig(ctx, config)
	if err == nil {
		_, err = db.Exec(ctx, "create schema "+schema+";"+walletSchema)
	}
	if err != nil {
		return err
	}

	router := chi.NewRouter()
	router.Post("/v1/entities/wallet/{id}/credit", func(w http.ResponseWriter, r *http.Request) {
		var m money
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&m)
		if err == nil {
			_, err = db.Exec(r.Context(), "insert into wallet values ($1, $2)", chi.URLParam(r, "id"), m.Cents)
		}
		answerWith(w, err, `{"cents":%d}`, m.Cents)
	})
	router.Get("/v1/entities/wallet/{id}", func(w http.ResponseWriter, r *http.Request) {
		var m money
		err := db.QueryRow(r.Context(), "select cents from wallet where id = $1", chi.URLParam(r, "id")).Scan(&m.Cents)
		answerWith(w, err, `{"cents":%d}`, m.Cents)
	})
	router.Post("/v1/transactions", func(w http.ResponseWriter, r *http.Request) {
		var in struct{ Steps [2]step }
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in)
		debit, credit := &in.Steps[0], &in.Steps[1]
		debit.Input.Cents = -debit.Input.Cents
		// A caller that hangs up must not cost the pool a connection.
		switch ctx := context.WithoutCancel(r.Context()); {
		case err != nil || debit.Method != "debit" || credit.Method != "credit":
			err = errors.Join(err, errors.New("send a debit and a credit"))
		case debit.ID < credit.ID:
			err = movers[role](ctx, db, debit, credit)
		default:
			err = movers[role](ctx, db, credit, debit)
		}
		answerWith(w, err, `{"results":[{"result":{"cents":%d}},{"result":{"cents":%d}}]}`, debit.Input.Cents, credit.Input.Cents)
	})
	return listen(router)
}
