// Package replication connects to a server as libpq would, and speaks the
// physical replication protocol: a server's identity, slots, WAL and base backups.
package replication

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// SQLSTATE codes, by their names in the manual.
const (
	InvalidPassword        = "28P01"
	InsufficientPrivilege  = "42501"
	DuplicateObject        = "42710"
	NotInPrerequisiteState = "55000"
	ObjectInUse            = "55006"
	CannotConnectNow       = "57P03"
	UndefinedFile          = "58P01"
	DataCorrupted          = "XX001"
)

// HasCode reports whether err is the server's refusal with a SQLSTATE code.
func HasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

// DefaultTimeout is that of PostgreSQL's own receiver.
const DefaultTimeout = time.Minute

const (
	readBuffer = 256 << 10
	// maxMessage is far above the 16 pages of WAL that a server sends at once, and any history or configuration file.
	maxMessage = 16 << 20
)

// Options describe a connection. The zero value is one for physical replication.
type Options struct {
	// SQL makes it an ordinary connection, to the database postgres unless another is named.
	SQL bool
	// Timeout bounds connecting and each short command; 0 for the default.
	Timeout time.Duration
	// Settings are the server's, for this session.
	Settings map[string]string
	// OnNotice, if set, is given the server's notices and warnings.
	OnNotice func(*pgconn.Notice)
}

// Conn is a connection. One goroutine uses it at a time.
type Conn struct {
	pg       *pgconn.PgConn
	in       *bufio.Reader // under pg
	options  Options
	settings settings
	target   target
}

// Check finds the mistakes in a Server that can be found without connecting.
func (server Server) Check() error {
	s, targets, err := server.resolve()
	for _, t := range targets {
		if _, err := s.config(t, Options{}); err != nil {
			return err
		}
	}
	return err
}

func (server Server) resolve() (settings, []target, error) {
	s, err := server.settings()
	if err != nil {
		return nil, nil, err
	}
	targets, err := s.targets()
	return s, targets, err
}

// Connect returns a connection to the first listed server that suits target_session_attrs.
func Connect(ctx context.Context, server Server, options Options) (*Conn, error) {
	s, targets, err := server.resolve()
	if err != nil {
		return nil, err
	}
	rounds := []string{cmp.Or(s["target_session_attrs"], "any")}
	if rounds[0] == "prefer-standby" {
		rounds = []string{"standby", "any"}
	}
	for _, wanted := range rounds {
		err = nil
		for _, t := range targets {
			c, failure := connect(ctx, s, t, options, wanted)
			if failure == nil || HasCode(failure, InvalidPassword) || ctx.Err() != nil {
				return c, failure
			}
			err = errors.Join(err, failure)
		}
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		err = fmt.Errorf("%w; check that the server runs, and its host and port", err)
	}
	return nil, err
}

// Another makes a new connection to the address that c reached, even if c is closed.
func (c *Conn) Another(ctx context.Context, options Options) (*Conn, error) {
	return connect(ctx, c.settings, c.target, options, "any")
}

func connect(ctx context.Context, s settings, t target, options Options, wanted string) (*Conn, error) {
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	config, err := s.config(t, options)
	if err != nil {
		return nil, err
	}
	c := &Conn{options: options, settings: s, target: t}
	config.MaxProtocolMessageBodyLen = maxMessage
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		c.in = bufio.NewReaderSize(r, readBuffer)
		return pgproto3.NewFrontend(c.in, w)
	}
	if options.OnNotice != nil {
		config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { options.OnNotice(notice) }
	}
	if wanted == "primary" || wanted == "standby" {
		config.RuntimeParams["default_transaction_read_only"] = "off" // see IsStandby
	}
	config.ValidateConnect = func(ctx context.Context, pg *pgconn.PgConn) error {
		c.pg = pg
		return c.checkRole(ctx, wanted)
	}
	if _, err := pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, err
	}
	if remote, ok := c.pg.Conn().RemoteAddr().(*net.TCPAddr); ok {
		c.target.address = (&net.IPAddr{IP: remote.IP, Zone: remote.Zone}).String()
	}
	return c, nil
}

// checkRole applies target_session_attrs. The driver's own checks are SQL, which a replication connection refuses.
func (c *Conn) checkRole(ctx context.Context, wanted string) error {
	if wanted == "any" {
		return nil
	}
	standby, err := c.IsStandby(ctx)
	readOnly := standby || c.pg.ParameterStatus("default_transaction_read_only") == "on"
	switch {
	case err != nil:
		return err
	case standby && (wanted == "primary" || wanted == "read-write"):
		return pgconn.ErrStandbyConnection
	case readOnly && wanted == "read-write":
		return pgconn.ErrReadOnlyConnection
	case !standby && wanted == "standby":
		return pgconn.ErrPrimaryConnection
	case !readOnly && wanted == "read-only":
		return pgconn.ErrReadWriteConnection
	}
	return nil
}

// IsStandby reports whether the server is in recovery. PostgreSQL 13 tells only whether the
// session is read-only, so there it needs default_transaction_read_only to be off.
func (c *Conn) IsStandby(ctx context.Context) (bool, error) {
	if standby := c.pg.ParameterStatus("in_hot_standby"); standby != "" {
		return standby == "on", nil
	}
	readOnly, err := c.Show(ctx, "transaction_read_only")
	return readOnly == "on", err
}

// Close ends the session, and with it a backup that is under way.
func (c *Conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.pg.Close(ctx) // nothing depends on the farewell
}

// Major returns the server's major version, or 0 if it does not tell.
func (c *Conn) Major() int {
	version := c.pg.ParameterStatus("server_version")
	major, _ := strconv.Atoi(strings.TrimSuffix(version, strings.TrimLeft(version, "0123456789")))
	return major
}

// LocalPID returns the server's process for this connection, or 0 if the server is on another machine.
// Behind a tunnel, or in a container, that number is some other process's.
func (c *Conn) LocalPID() int {
	remote, isTCP := c.pg.Conn().RemoteAddr().(*net.TCPAddr)
	if local, _ := c.pg.Conn().LocalAddr().(*net.TCPAddr); isTCP && !remote.IP.IsLoopback() && !remote.IP.Equal(local.IP) {
		return 0
	}
	return int(c.pg.PID())
}

// Show returns a setting of the server, on either kind of connection.
func (c *Conn) Show(ctx context.Context, name string) (string, error) {
	row, err := c.row(ctx, "SHOW "+name, 1)
	if err != nil {
		return "", err
	}
	return row[0], nil
}

// Query runs SQL with parameters, for as long as it takes. NULL is empty.
func (c *Conn) Query(ctx context.Context, sql string, arguments ...string) ([][]string, error) {
	values := make([][]byte, len(arguments))
	for i, argument := range arguments {
		values[i] = append([]byte{}, argument...)
	}
	result := c.pg.ExecParams(ctx, sql, values, nil, nil, nil).Read()
	rows := make([][]string, len(result.Rows))
	for i, row := range result.Rows {
		rows[i] = texts(row)
	}
	return rows, result.Err
}

// row runs a short command that gives one row of at least so many columns.
func (c *Conn) row(ctx context.Context, command string, columns int) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	results, err := c.pg.Exec(ctx, command).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", command, err)
	}
	if len(results) == 0 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) < columns {
		return nil, fmt.Errorf("%s: the answer is not a PostgreSQL server's", command)
	}
	return texts(results[0].Rows[0]), nil
}

func texts(values [][]byte) []string {
	row := make([]string, len(values))
	for i, value := range values {
		row[i] = string(value)
	}
	return row
}

func (c *Conn) send(message pgproto3.FrontendMessage) error {
	c.pg.Frontend().Send(message)
	return c.pg.Frontend().Flush()
}
