package drill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgcinch/pgcinch/internal/backup/scratch"
)

// ErrNoAmcheck means that the server's installation lacks that extension.
var ErrNoAmcheck = errors.New("this PostgreSQL has no extension amcheck")

func (r *Report) check(ctx context.Context, server *scratch.Server, config Config) error {
	if err := server.Open(ctx); err != nil {
		return err
	}
	if !config.SkipAmcheck {
		name, err := amcheck(ctx, server, config.Jobs)
		if err != nil {
			return err
		}
		r.Passed = append(r.Passed, name)
	}
	for i, sql := range config.Queries {
		if err := runQuery(ctx, server, config.Database, sql); err != nil {
			return fmt.Errorf("query %d failed\n%w", i+1, err)
		}
		r.Passed = append(r.Passed, fmt.Sprint("query ", i+1))
	}
	// Checksums cover the kinds of index that amcheck does not know.
	if enabled, err := server.Query(ctx, server.Databases[0], "SHOW data_checksums"); err != nil || enabled[0] != "on" {
		return err
	}
	if err := server.Stop(); err != nil {
		return err
	}
	if err := runProgram(ctx, server, "pg_checksums", "--check"); err != nil {
		return err
	}
	r.Passed = append(r.Passed, "pg_checksums")
	return nil
}

// amcheck checks every table and B-tree, and returns the name of what has done so.
func amcheck(ctx context.Context, server *scratch.Server, jobs int) (string, error) {
	if found, err := server.Query(ctx, server.Databases[0], "SELECT name FROM pg_available_extensions WHERE name = 'amcheck'"); len(found) == 0 {
		return "", cmp.Or(err, ErrNoAmcheck)
	}
	for _, database := range server.Databases {
		// One that has come through pg_upgrade may be too old.
		if _, err := server.Query(ctx, database, "CREATE EXTENSION IF NOT EXISTS amcheck SCHEMA pg_catalog; ALTER EXTENSION amcheck UPDATE"); err != nil {
			return "", fmt.Errorf("amcheck cannot be installed\ndatabase %s: %w", database, err)
		}
	}
	if _, err := os.Stat(filepath.Join(server.Bin, "pg_amcheck")); err == nil {
		return "pg_amcheck", runProgram(ctx, server, "pg_amcheck", "--all", "--heapallindexed", fmt.Sprint("--jobs=", max(jobs, 1)))
	}
	for _, database := range server.Databases {
		if err := checkRelations(ctx, server, database); err != nil {
			return "", fmt.Errorf("amcheck failed\ndatabase %s: %w", database, err)
		}
	}
	return "amcheck", nil
}

// relationChecks returns the name of each relation, and a statement that checks it. Making text of a row reads its TOAST too.
const relationChecks = `SELECT c.oid::regclass, CASE c.relkind
	WHEN 'i' THEN format('SELECT %s.bt_index_check(%s::regclass, true)', e.extnamespace::regnamespace, c.oid)
	ELSE format('SELECT count(ROW(t.*)::text) FROM ONLY %s t', c.oid::regclass) END
FROM pg_extension e, pg_class c LEFT JOIN pg_index i ON i.indexrelid = c.oid LEFT JOIN pg_am a ON a.oid = c.relam
WHERE e.extname = 'amcheck' AND c.relpersistence <> 't'
	AND (c.relkind IN ('r', 'm') AND c.relispopulated OR c.relkind = 'i' AND a.amname = 'btree' AND i.indisvalid AND i.indisready)`

// checkRelations stands in for pg_amcheck, which came with PostgreSQL 14.
func checkRelations(ctx context.Context, server *scratch.Server, database string) error {
	conn, err := server.Connect(ctx, database, map[string]string{"search_path": "pg_catalog"})
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	checks := conn.ExecParams(ctx, relationChecks, nil, nil, nil, nil).Read()
	for _, row := range checks.Rows {
		if err := conn.Exec(ctx, string(row[1])).Close(); err != nil {
			return fmt.Errorf("%s: %w", row[0], err)
		}
	}
	return checks.Err
}

// firstBytes keeps the start of a program's output, which for a ruined table has a line for each row.
type firstBytes struct{ kept []byte }

func (f *firstBytes) Write(p []byte) (int, error) {
	f.kept = append(f.kept, p[:min(len(p), 4096-len(f.kept))]...)
	return len(p), nil
}

func runProgram(ctx context.Context, server *scratch.Server, program string, args ...string) error {
	var output firstBytes
	cmd := server.Command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s failed (%w)\n%s", program, err, bytes.TrimSpace(output.kept))
	}
	return nil
}

func runQuery(ctx context.Context, server *scratch.Server, database, sql string) error {
	conn, err := server.Connect(ctx, database, map[string]string{"client_encoding": "UTF8"})
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	results := conn.Exec(ctx, sql)
	for results.NextResult() {
		if err := judge(results.ResultReader()); err != nil {
			return err
		}
	}
	return results.Close()
}

// judge takes a result whose columns are all boolean for an assertion.
func judge(result *pgconn.ResultReader) error {
	const boolOID = 16
	columns, rows := result.FieldDescriptions(), 0
	asserts := len(columns) > 0
	for _, column := range columns {
		asserts = asserts && column.DataTypeOID == boolOID
	}
	for ; asserts && result.NextRow(); rows++ {
		for i, value := range result.Values() {
			if value == nil {
				return fmt.Errorf("column %d is null, and not true", i+1)
			} else if string(value) != "t" {
				return fmt.Errorf("column %d is false", i+1)
			}
		}
	}
	if _, err := result.Close(); err != nil || !asserts || rows > 0 {
		return err
	}
	return errors.New("it returned no row, and so not true")
}
