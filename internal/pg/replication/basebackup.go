package replication

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// Point is a position on a timeline.
type Point struct {
	LSN      walfile.LSN
	Timeline uint32
}

// Archive describes one tar of a base backup.
type Archive struct {
	OID            uint32 // of a tablespace; 0 for the data directory
	Location       string
	EstimatedBytes int64
}

// BaseBackup is one BASE_BACKUP. It is a reader of the current archive. After a failure, every call fails.
//
// pglogrepl's functions cannot serve: they keep a size in one byte, and do not know the framing of 15 and later.
type BaseBackup struct {
	Start    Point
	Archives []Archive // in the order in which they come, the data directory last

	conn   *Conn
	framed bool   // all archives share one COPY, whose messages begin with their kind
	begun  int    // archives that the server has begun to send
	index  int    // archives that NextArchive has returned
	inCopy bool   // between CopyOutResponse and CopyDone
	unread []byte // of the driver's last message
	err    error
}

var errBackupProtocol = errors.New("the answer to BASE_BACKUP is not a PostgreSQL server's")

// StartBaseBackup returns once the server has made its checkpoint. The server sends
// no manifest, and will not wait for its WAL to be archived.
//
// It asks for no tablespace_map, because with one PostgreSQL 15 and earlier leave out in-place tablespaces.
func (c *Conn) StartBaseBackup(ctx context.Context, label string, fast bool) (*BaseBackup, error) {
	b := &BaseBackup{conn: c, framed: c.Major() >= 15}
	command, checkpoint := "BASE_BACKUP LABEL '%s' PROGRESS NOWAIT%s", " FAST"
	if b.framed {
		command, checkpoint = "BASE_BACKUP (LABEL '%s', PROGRESS, WAIT false%s)", ", CHECKPOINT 'fast'"
	}
	if !fast {
		checkpoint = ""
	}
	defer b.Watch(ctx)()
	if err := c.send(&pgproto3.Query{String: fmt.Sprintf(command, strings.ReplaceAll(label, "'", "''"), checkpoint)}); err != nil {
		return nil, err
	}
	b.Start = b.readPoint()
	for _, row := range b.readRows(3) {
		oid, err := strconv.ParseUint(cmp.Or(row[0], "0"), 10, 32)
		if err != nil {
			b.fail(errBackupProtocol)
		}
		kilobytes, _ := strconv.ParseInt(row[2], 10, 64) // it is only an estimate
		b.Archives = append(b.Archives, Archive{uint32(oid), row[1], kilobytes << 10})
	}
	if len(b.Archives) == 0 || b.Archives[len(b.Archives)-1].OID != 0 {
		b.fail(errBackupProtocol)
	}
	return b, b.err
}

// Watch makes the end of ctx interrupt a wait for the server, until stop is called.
// The driver's own way would cost more for each message than the message does.
func (b *BaseBackup) Watch(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = b.conn.pg.Conn().SetDeadline(time.Unix(1, 0)) }) // fails only if it is closed
}

func (b *BaseBackup) fail(err error) { b.err = cmp.Or(b.err, err) }

// receive returns nil after a failure.
func (b *BaseBackup) receive() pgproto3.BackendMessage {
	for b.err == nil {
		message, err := b.conn.pg.ReceiveMessage(context.Background())
		if pgconn.Timeout(err) && !errors.Is(err, syscall.ETIMEDOUT) {
			b.fail(context.Canceled)
		} else if err != nil {
			b.fail(fmt.Errorf("the connection is lost: %w", err))
		}
		switch message := message.(type) {
		case nil, *pgproto3.NoticeResponse, *pgproto3.ParameterStatus, *pgproto3.RowDescription:
		case *pgproto3.ErrorResponse:
			b.fail(pgconn.ErrorResponseToPgError(message))
		default:
			return message
		}
	}
	return nil
}

func (b *BaseBackup) readRows(columns int) (rows [][]string) {
	for {
		switch message := b.receive().(type) {
		case *pgproto3.CommandComplete:
			return rows
		case *pgproto3.DataRow:
			if len(message.Values) >= columns {
				rows = append(rows, texts(message.Values))
				continue
			}
		}
		b.fail(errBackupProtocol)
		return nil
	}
}

func (b *BaseBackup) readPoint() Point {
	if rows := b.readRows(2); len(rows) == 1 {
		lsn, lsnErr := walfile.ParseLSN(rows[0][0])
		timeline, err := strconv.ParseUint(rows[0][1], 10, 32)
		if lsnErr == nil && err == nil {
			return Point{lsn, uint32(timeline)}
		}
	}
	b.fail(errBackupProtocol)
	return Point{}
}

// step takes in one message of the archives.
func (b *BaseBackup) step() {
	switch message := b.receive().(type) {
	case *pgproto3.CopyOutResponse:
		if b.inCopy = true; !b.framed {
			b.begun++
		}
	case *pgproto3.CopyDone:
		b.inCopy = false
	case *pgproto3.CopyData:
		switch data := message.Data; {
		case !b.framed:
			b.unread = data
		case bytes.HasPrefix(data, []byte("d")):
			b.unread = data[1:]
		case bytes.HasPrefix(data, []byte("p")): // progress
		case bytes.HasPrefix(data, []byte("n")) && b.begun < len(b.Archives) && bytes.HasSuffix(data, []byte("\x00"+b.Archives[b.begun].Location+"\x00")):
			b.begun++
		default:
			b.fail(errBackupProtocol)
		}
	default:
		b.fail(errBackupProtocol)
	}
}

// NextArchive skips what is left of the current archive, and returns io.EOF after the last.
func (b *BaseBackup) NextArchive() (Archive, error) {
	last := b.index == len(b.Archives)
	for b.err == nil && b.begun == b.index && (b.inCopy || !last) {
		b.step()
	}
	if b.unread = nil; b.err != nil || last {
		return Archive{}, cmp.Or(b.err, io.EOF)
	}
	b.index++
	return b.Archives[b.index-1], nil
}

// Read reads the current archive. Before PostgreSQL 15, that lacks a tar's closing blocks.
func (b *BaseBackup) Read(p []byte) (int, error) {
	for len(b.unread) == 0 {
		if b.err != nil || !b.inCopy || b.begun > b.index {
			return 0, cmp.Or(b.err, io.EOF)
		}
		b.step()
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

// Finish follows the last archive, and leaves the connection ready for another command.
// A server that has met bad page checksums says so last, when the backup is already whole.
func (b *BaseBackup) Finish(ctx context.Context) (end Point, badChecksums bool, err error) {
	defer b.Watch(ctx)()
	if end = b.readPoint(); b.err != nil {
		return end, false, b.err
	}
	for b.err == nil {
		if _, ready := b.receive().(*pgproto3.ReadyForQuery); ready {
			break
		}
		if HasCode(b.err, DataCorrupted) {
			badChecksums, b.err = true, nil
		}
	}
	return end, badChecksums, b.err
}
