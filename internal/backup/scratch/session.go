package scratch

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file lets us in, and disarms what the catalogs would run in a session.

// admission runs in single-user mode, which needs no role's name, and heeds no event trigger or ALTER DATABASE SET.
// Each line is a statement. Queries may rely on search_path, which alone is kept.
const admission = `CREATE ROLE %s SUPERUSER LOGIN
UPDATE pg_db_role_setting SET setconfig = NULLIF(ARRAY(SELECT s FROM unnest(setconfig) s WHERE s ^@ 'search_path='), '{}')
UPDATE pg_database SET datallowconn = true WHERE NOT datallowconn AND datname <> 'template0'
`

// Open restarts the recovered server so that Connect and Command work. It ends when ctx does.
func (s *Server) Open(ctx context.Context) error {
	first, err := s.restart(ctx, "template1", "postgres") // either may have been dropped
	if err != nil {
		return err
	}
	// A limit of -2 marks a database whose DROP was interrupted.
	if s.Databases, err = s.Query(ctx, first, "SELECT datname FROM pg_database WHERE datallowconn AND datconnlimit <> -2 ORDER BY 1"); err != nil {
		return err
	}
	for _, database := range s.Databases {
		if err := s.disarm(ctx, database); err != nil {
			return fmt.Errorf("a database cannot be used\n%s: %w", database, err)
		}
	}
	return nil
}

// OpenOnly is Open for one database, and reads no other.
func (s *Server) OpenOnly(ctx context.Context, database string) error {
	if _, err := s.restart(ctx, database); err != nil {
		return err
	}
	return s.disarm(ctx, database)
}

// restart makes our superuser in the first of the databases that can be opened, and returns that.
func (s *Server) restart(ctx context.Context, databases ...string) (database string, err error) {
	if err := s.Stop(); err != nil {
		return "", err
	}
	if err := s.abortPrepared(); err != nil {
		return "", err
	}
	s.superuser = "pgcinch_" + strings.ToLower(rand.Text()[:8])
	if database, err = s.admit(ctx, databases); err != nil {
		return "", err
	}
	return database, s.start(ctx, "the recovered server does not start")
}

func (s *Server) admit(ctx context.Context, databases []string) (database string, failure error) {
	for _, database := range databases {
		p, err := s.launch(ctx, fmt.Sprintf(admission, s.superuser), "--single", "-c", "exit_on_error=on", "-c", "search_path=pg_catalog", "--", database)
		if err != nil {
			return "", err
		}
		if <-p.ended; p.err == nil {
			return database, nil
		} else if failure == nil {
			failure = s.logged("the recovered cluster cannot be opened")
		}
	}
	return "", failure
}

// abortPrepared ends the prepared transactions, whose locks would keep even the admission waiting for ever. After a clean
// shutdown each is a file, and without that it counts as one that a crash has ended. ROLLBACK PREPARED would need a session in each database.
func (s *Server) abortPrepared() error {
	dir := s.folder.path(dataFolder, "pg_twophase")
	return cmp.Or(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
}

func (s *Server) disarm(ctx context.Context, database string) error {
	_, err := s.Query(ctx, database, "UPDATE pg_event_trigger SET evtenabled = 'D'")
	return err
}

// Connect opens a superuser's session with some settings.
func (s *Server) Connect(ctx context.Context, database string, settings map[string]string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig("host=/ port=" + port + " sslmode=disable target_session_attrs=any connect_timeout=0")
	if err != nil {
		return nil, err
	}
	config.Host, config.User, config.Database, config.RuntimeParams = s.folder.dir, s.superuser, database, settings
	return pgconn.ConnectConfig(ctx, config)
}

// Query runs statements in a session of their own, with only pg_catalog in its path. It returns the first column of their rows.
func (s *Server) Query(ctx context.Context, database, sql string) (values []string, _ error) {
	conn, err := s.Connect(ctx, database, map[string]string{"search_path": "pg_catalog"})
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	for _, result := range results {
		for _, row := range result.Rows {
			values = append(values, string(row[0]))
		}
	}
	return values, err
}
