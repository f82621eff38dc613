package receive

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

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// SQLSTATE codes, by their names in the manual.
const (
	duplicateObject        = "42710"
	notInPrerequisiteState = "55000"
	objectInUse            = "55006"
	cannotConnectNow       = "57P03"
	undefinedFile          = "58P01"
)

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

const (
	readBuffer = 256 << 10
	// maxMessage is far above the 16 pages of WAL that a server sends at once, and any history file.
	maxMessage = 16 << 20
)

// conn is a physical replication connection.
type conn struct {
	pg      *pgconn.PgConn
	in      *bufio.Reader // under pg
	timeout time.Duration
}

func connect(ctx context.Context, server Server, timeout time.Duration) (*conn, error) {
	config, err := server.parse()
	if err != nil {
		return nil, err
	}
	c := &conn{timeout: timeout}
	config.ConnectTimeout, config.MaxProtocolMessageBodyLen = cmp.Or(config.ConnectTimeout, timeout), maxMessage
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		c.in = bufio.NewReaderSize(r, readBuffer)
		return pgproto3.NewFrontend(c.in, w)
	}
	c.pg, err = pgconn.ConnectConfig(ctx, config)
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
		err = fmt.Errorf("%w; check that the server runs, and its host and port", err)
	}
	return c, err
}

func (c *conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.pg.Close(ctx) // nothing depends on the farewell
}

// hasUnread reports whether more has arrived than has been received.
func (c *conn) hasUnread() bool { return c.in.Buffered() > 0 || c.pg.Frontend().ReadBufferLen() > 0 }

func (c *conn) send(message pgproto3.FrontendMessage) error {
	c.pg.Frontend().Send(message)
	return c.pg.Frontend().Flush()
}

// row runs a command that gives one row of at least so many columns. NULL is empty.
func (c *conn) row(ctx context.Context, command string, columns int) (row []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	results, err := c.pg.Exec(ctx, command).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", command, err)
	}
	if len(results) == 0 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) < columns {
		return nil, fmt.Errorf("%s: the answer is not a PostgreSQL server's", command)
	}
	for _, value := range results[0].Rows[0] {
		row = append(row, string(value))
	}
	return row, nil
}

// cluster is what never changes about a server's WAL.
type cluster struct {
	systemID    uint64
	segmentSize int64
}

func (c cluster) String() string {
	return fmt.Sprintf("system identifier %d and segments of %d MiB", c.systemID, c.segmentSize>>20)
}

type identity struct {
	cluster
	timeline uint32
	position walfile.LSN
}

func (c *conn) identify(ctx context.Context) (id identity, err error) {
	system, err := c.row(ctx, "IDENTIFY_SYSTEM", 3)
	if err != nil {
		return id, err
	}
	size, err := c.row(ctx, "SHOW wal_segment_size", 1)
	if err != nil {
		return id, err
	}
	var position, unit string
	_, scanErr := fmt.Sscanf(strings.Join(system[:3], " ")+" "+size[0], "%d %d %s %d%s", &id.systemID, &id.timeline, &position, &id.segmentSize, &unit)
	id.segmentSize *= map[string]int64{"MB": 1 << 20, "GB": 1 << 30}[unit]
	id.position, err = walfile.ParseLSN(position)
	if scanErr != nil || err != nil || id.timeline == 0 || !xlog.IsSegmentSize(id.segmentSize) {
		return id, fmt.Errorf("the server describes itself as %q, with segments of %q, which no PostgreSQL server does", system, size[0])
	}
	return id, nil
}

func (c *conn) history(ctx context.Context, timeline uint32) (string, error) {
	if timeline == 1 {
		return "", nil
	}
	file, err := c.row(ctx, fmt.Sprint("TIMELINE_HISTORY ", timeline), 2)
	if err != nil {
		return "", err
	}
	return file[1], nil
}

func (c *conn) major() int {
	version := c.pg.ParameterStatus("server_version")
	major, _ := strconv.Atoi(strings.TrimSuffix(version, strings.TrimLeft(version, "0123456789"))) // 0 asks the least of it
	return major
}
