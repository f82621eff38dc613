package replication

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// TickInterval is the time between a stream's Tick events.
const TickInterval = 250 * time.Millisecond

var errEnded = errors.New("the server ended the stream")

// EventKind is what has happened in a stream.
type EventKind int

// The kinds of event.
const (
	// Tick comes at intervals, also while WAL pours in, so that the caller can look at the clock.
	Tick EventKind = iota
	// Began means that the server has accepted the command.
	Began
	// Data carries WAL that follows the last without a gap.
	Data
	// Keepalive carries no WAL, and may ask for a reply.
	Keepalive
	// Ending means that the timeline has no more WAL. It is the last chance to Report.
	Ending
	// Ended carries NextTimeline. The connection is ready for another command.
	Ended
)

// Event is one step of a stream.
type Event struct {
	Kind           EventKind
	WAL            []byte // valid until the next event
	ServerEnd      walfile.LSN
	ServerTime     time.Time
	ReplyRequested bool
	NextTimeline   uint32
}

// Stream is one START_REPLICATION, and so the WAL of one timeline.
type Stream struct {
	conn            *Conn
	timeline        uint32
	end             walfile.LSN // of what has been received
	copying, ending bool

	// The outcome, which counts once the server is ready for another command.
	nextTimeline uint32
	refusal      error
}

// StartStream asks for a timeline's WAL. The slot may be empty. The caller defers Close.
func (c *Conn) StartStream(slot string, timeline uint32, from walfile.LSN) (*Stream, error) {
	if slot != "" {
		slot = fmt.Sprintf("SLOT %q ", slot)
	}
	s := &Stream{conn: c, timeline: timeline, end: from}
	s.startTick()
	return s, s.send(&pgproto3.Query{String: fmt.Sprintf("START_REPLICATION %sPHYSICAL %s TIMELINE %d", slot, from, timeline)})
}

// Close leaves the connection usable only after Ended, or after a refusal by the server.
func (s *Stream) Close() { _ = s.conn.pg.Conn().SetDeadline(time.Time{}) } // if this fails, so does the next command

func (s *Stream) startTick() {
	_ = s.conn.pg.Conn().SetReadDeadline(time.Now().Add(TickInterval)) // if this fails, so does the next read
}

func (s *Stream) send(message pgproto3.FrontendMessage) error {
	_ = s.conn.pg.Conn().SetWriteDeadline(time.Now().Add(s.conn.options.Timeout)) // if this fails, so does the write
	return s.conn.send(message)
}

// Copying reports whether the server listens to Report.
func (s *Stream) Copying() bool { return s.copying }

// HasUnread reports whether more has arrived than Next has returned.
func (s *Stream) HasUnread() bool {
	return s.conn.in.Buffered() > 0 || s.conn.pg.Frontend().ReadBufferLen() > 0
}

// Next waits for an event, at most until the next Tick.
func (s *Stream) Next() (Event, error) {
	if s.ending {
		s.copying, s.ending = false, false
		if err := s.send(&pgproto3.CopyDone{}); err != nil {
			return Event{}, err
		}
	}
	for {
		// A context of its own for each message would cost a goroutine's wake-up.
		message, err := s.conn.pg.ReceiveMessage(context.Background())
		if pgconn.Timeout(err) {
			s.startTick()
			return Event{Kind: Tick}, nil
		} else if err != nil {
			return Event{}, cmp.Or(s.refusal, fmt.Errorf("the connection is lost: %w", err))
		}
		switch message := message.(type) {
		case *pgproto3.CopyBothResponse:
			s.copying = true
			return Event{Kind: Began}, nil
		case *pgproto3.CopyData:
			if s.copying { // a keepalive can follow the end of a timeline
				return s.parse(message.Data)
			}
		case *pgproto3.CopyDone:
			if s.copying { // or else it answers ours
				s.ending = true
				return Event{Kind: Ending}, nil
			}
		case *pgproto3.CommandComplete:
			if s.copying {
				return Event{}, errors.New("the server is shutting down")
			}
		case *pgproto3.DataRow:
			if len(message.Values) > 0 {
				timeline, _ := strconv.ParseUint(string(message.Values[0]), 10, 32) // 0 is no successor
				s.nextTimeline = uint32(timeline)
			}
		case *pgproto3.ErrorResponse:
			s.copying, s.refusal = false, pgconn.ErrorResponseToPgError(message)
		case *pgproto3.ReadyForQuery:
			if s.nextTimeline <= s.timeline {
				return Event{}, cmp.Or(s.refusal, errEnded)
			}
			return Event{Kind: Ended, NextTimeline: s.nextTimeline}, nil
		}
	}
}

func (s *Stream) parse(data []byte) (Event, error) {
	switch {
	case len(data) > 0 && data[0] == pglogrepl.XLogDataByteID:
		message, err := pglogrepl.ParseXLogData(data[1:])
		if start := walfile.LSN(message.WALStart); err == nil && start != s.end {
			err = fmt.Errorf("the server sent WAL from %s, where %s was due", start, s.end)
		}
		s.end += walfile.LSN(len(message.WALData))
		return Event{Kind: Data, WAL: message.WALData, ServerEnd: walfile.LSN(message.ServerWALEnd), ServerTime: message.ServerTime}, err
	case len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		message, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		return Event{Kind: Keepalive, ServerEnd: walfile.LSN(message.ServerWALEnd), ServerTime: message.ServerTime, ReplyRequested: message.ReplyRequested}, err
	}
	return Event{}, fmt.Errorf("the server sent an unknown message, %.8q", data)
}

// Report tells the server how far its WAL has come. A position of 0 says nothing, and nothing is ever applied.
// pglogrepl's own function would send the written position in place of each 0.
func (s *Stream) Report(written, flushed walfile.LSN, wantReply bool) error {
	if !s.copying {
		return nil
	}
	status, _ := binary.Append(nil, binary.BigEndian, struct { // its size is fixed
		ID                        byte
		Written, Flushed, Applied walfile.LSN
		Time                      int64
		WantReply                 bool
	}{pglogrepl.StandbyStatusUpdateByteID, written, flushed, 0, time.Now().UnixMicro() - xlog.Epoch, wantReply})
	return s.send(&pgproto3.CopyData{Data: status})
}
