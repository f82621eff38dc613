package extract

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgcinch/pgcinch/internal/backup/scratch"
)

// database is the recovered one. Its text is in its own encoding, as is that of pg_dump.
type database struct {
	name   string
	server *scratch.Server
	conn   *pgconn.PgConn
}

func connect(ctx context.Context, server *scratch.Server, name string) (*database, error) {
	conn, err := server.Connect(ctx, name, map[string]string{"search_path": "pg_catalog", "jit": "off"})
	return &database{name, server, conn}, err
}

// query returns a null as an empty string.
func (d *database) query(ctx context.Context, sql string, args ...string) (rows [][]string, _ error) {
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = []byte(arg)
	}
	result := d.conn.ExecParams(ctx, sql, values, nil, nil, nil)
	for result.NextRow() {
		var row []string
		for _, value := range result.Values() {
			row = append(row, string(value))
		}
		rows = append(rows, row)
	}
	_, err := result.Close()
	return rows, err
}

// run gives each statement a transaction of its own, so that their locks do not add up.
func (d *database) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := d.conn.Exec(ctx, statement).Close(); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// recode turns names in UTF-8 into the database's encoding.
func (d *database) recode(ctx context.Context, names ...*string) error {
	for _, name := range names {
		if d.conn.ParameterStatus("server_encoding") == "SQL_ASCII" {
			break
		}
		rows, err := d.query(ctx, "SELECT convert_from($1, 'UTF8')", fmt.Sprintf(`\x%x`, *name))
		if err != nil {
			return fmt.Errorf("the name %q: %w", *name, err)
		}
		*name = rows[0][0]
	}
	return nil
}

func (d *database) dump(ctx context.Context, out io.Writer, args ...string) error {
	var complaints bytes.Buffer
	cmd := d.server.Command(ctx, "pg_dump", args...)
	// As an argument, a name with an equals sign would be read as a connection string.
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "PGDATABASE="+d.name, "PGOPTIONS=-c jit=off"), out, &complaints
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("pg_dump: %w\n%s", err, strings.TrimSpace(complaints.String()))
	}
	return nil
}

// writeCSV gives the rows of the first table, with those of its partitions and children.
func (d *database) writeCSV(ctx context.Context, tables members, out io.Writer) error {
	// The planner would read the first page of each valid index, and none has been restored.
	if _, err := d.query(ctx, "UPDATE pg_index SET indisvalid = false WHERE indrelid = ANY ($1)", tables.oids()); err != nil {
		return err
	}
	encoding := "UTF8"
	if d.conn.ParameterStatus("server_encoding") == "SQL_ASCII" {
		encoding = "SQL_ASCII"
	}
	_, err := d.conn.CopyTo(ctx, out, "COPY (TABLE "+tables[0].name.SQL()+") TO STDOUT (FORMAT csv, HEADER, ENCODING '"+encoding+"')")
	return err
}
