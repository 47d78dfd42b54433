package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// PostgreSQL's codes of errors.
const (
	undefinedTable, undefinedSchema, insufficientPrivilege = "42P01", "3F000", "42501"
	undefinedColumn, otherColumnType, noSuchKey            = "42703", "42804", "42P10"
	lockNotAvailable                                       = "55P03"
)

func codeOf(err error) string {
	if refusal, is := errors.AsType[*pgconn.PgError](err); is {
		return refusal.Code
	}
	return ""
}

// withGrant says how to give the privilege, if one was lacking.
func withGrant(pool *pgxpool.Pool, err error, privilege string) error {
	if codeOf(err) != insufficientPrivilege || errors.As(err, new(*pgconn.ConnectError)) {
		return err
	}
	role := pgx.Identifier{pool.Config().ConnConfig.User}.Sanitize()
	return fmt.Errorf("%s; have an administrator run: GRANT %s TO %s", err.Error(), strings.ReplaceAll(privilege, "{role}", role), role)
}

// usePrivileges are what it takes to write to tables that another role has made.
const usePrivileges = "USAGE ON SCHEMA shardkeel TO {role}; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA shardkeel"

// explain puts a batch's failure as an operator needs it.
func (t *tables) explain(pool *pgxpool.Pool, err error) error {
	if err == nil {
		return nil
	} else if failed, is := errors.AsType[*pgconn.ConnectError](err); is {
		// It has a line for each attempt, and the first are those with TLS that a server may not offer.
		attempts := failed.Unwrap().Error()
		return fmt.Errorf("connect to PostgreSQL at %s: %s", placeOf(failed.Config), strings.TrimSpace(attempts[strings.LastIndex(attempts, "\n")+1:]))
	}
	advice := ""
	switch codeOf(err) {
	case undefinedColumn, otherColumnType, noSuchKey:
		advice = "; one of its tables is not as it was made, so drop them, and they are filled anew"
	case lockNotAvailable:
		advice = "; another session has locked one of its tables, or written to it and not committed"
	}
	return fmt.Errorf("write the type %q to PostgreSQL: %w%s", t.typ, withGrant(pool, err, usePrivileges), advice)
}
