package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

const (
	// openingTimeout bounds all that comes before the first frame.
	openingTimeout = time.Minute
	// partingTime is how long a client may go on writing after its last message
	// has been sent. Closing at once could destroy that message with a reset.
	partingTime = 2 * time.Second
)

// A session is one relayed connection, as one end sees it.
type session struct {
	// ctx closes every connection that the session owns when it ends.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	admitted bool

	plain, wire meter
	// An opener sets these, unless nothing is to be relayed.
	peer     *endpoint // the client or the database
	side     wirecodec.Side
	link     io.ReadWriteCloser
	settings wirecodec.Settings
	// interrupt passes a cancel request on to the database.
	interrupt        func(packet)
	bindingWithdrawn bool

	replies replies
}

func (e *end) newSession(ctx context.Context) *session {
	s := &session{plain: meter{totals: e.plain}, wire: meter{totals: e.wire}}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	return s
}

// An opener takes a new connection up to its first frame.
type opener func(s *session, conn io.ReadWriteCloser) error

// errSilent is a connection that closed without a word, as health checks do.
var errSilent = errors.New("the connection was closed before it sent anything")

func (s *session) own(conn io.Closer) { context.AfterFunc(s.ctx, func() { _ = conn.Close() }) }

// handle serves one connection, and logs how it went. A panic ends that connection, not all.
func (e *end) handle(ctx context.Context, conn io.ReadWriteCloser, from string, open opener) error {
	s, began := e.newSession(ctx), time.Now()
	defer s.cancel(nil)
	s.own(conn)

	deadline := time.AfterFunc(openingTimeout, func() { s.cancel(fmt.Errorf("the connection did not open within %v", openingTimeout)) })
	// A TLS handshake grows its goroutine's stack to a size that an idle connection should not keep.
	opened := make(chan error, 1)
	go func() { opened <- workers.Catch(func() error { return open(s, conn) }) }()
	err := <-opened
	if deadline.Stop(); err == nil && s.link != nil {
		stop := context.AfterFunc(e.overdue, s.terminate)
		err = s.relay()
		stop()
	}
	if s.admitted {
		e.active.Add(-1)
	}
	if cause := context.Cause(s.ctx); cause != nil && !errors.Is(cause, context.Canceled) {
		err = cause
	} else if farewell := s.replies.farewell.Load(); farewell != nil {
		err = farewell
	}
	if errors.Is(err, errSilent) || err == nil && !s.admitted {
		return err
	}
	log := e.Log.With("id", e.lastID.Add(1), "from", from, "seconds", round(time.Since(began).Seconds()))
	if s.link != nil {
		plain, wire := s.plain.own.Load(), s.wire.own.Load()
		log = log.With("compression", s.settings.Compression.String(), "plain_bytes", plain, "wire_bytes", wire, "ratio", round(float64(plain)/float64(wire)))
	}
	if err != nil {
		e.failed.Add(1)
		log.Warn("connection failed", "cause", err)
	} else {
		log.Info("connection closed")
	}
	return err
}

func round(v float64) float64 { return float64(int64(100*v+0.5)) / 100 }

// relay runs the two directions until both have ended.
func (s *session) relay() error {
	sent, source := make(chan error, 1), wirecodec.Source(s.peer)
	if s.side == wirecodec.Server {
		source = &repliesSource{database: s.peer, replies: &s.replies}
	}
	go func() {
		err := workers.Catch(func() error { return wirecodec.Encode(s.link, source, s.side, s.settings) })
		if err != nil {
			_ = s.link.Close() // so that the other direction ends too
		}
		sent <- err
	}()
	err := s.receive()
	if s.side == wirecodec.Server && err != nil {
		s.cancel(nil)
	} else if s.side == wirecodec.Client {
		// Closing the client alone lets its direction end in good order, unless the link is stuck.
		defer time.AfterFunc(partingTime, func() { _ = s.peer.socket.Close() }).Stop()
		defer time.AfterFunc(2*partingTime, func() { s.cancel(nil) }).Stop()
	}
	if sendErr := <-sent; errors.Is(sendErr, workers.ErrPanic) {
		return sendErr
	}
	return err
}

// receive passes what comes from the link on to the peer, and then the end of it.
func (s *session) receive() error {
	defer s.peer.closeWrite()
	if s.side == wirecodec.Server {
		out := io.Writer(&databaseOutlet{database: s.peer})
		if s.bindingWithdrawn {
			out = io.MultiWriter(&bindingWatch{replies: &s.replies}, out)
		}
		return s.decode(out)
	}
	out := &clientOutlet{client: s.peer, replies: &s.replies}
	err := s.decode(out)
	if out.err != nil {
		return nil // a client may leave at any time
	}
	if words := s.replies.lastWords(err); words != nil {
		_ = s.peer.SetWriteDeadline(time.Now().Add(partingTime))
		_, _ = s.peer.Write(words)
	}
	return err
}

func (s *session) decode(out io.Writer) error {
	switch err := workers.Catch(func() error { return wirecodec.NewDecoder(s.link, s.settings).Decode(out) }); {
	case err == nil, errors.Is(err, workers.ErrPanic):
		return err
	case errors.Is(err, wirecodec.ErrMalformed):
		return fmt.Errorf("the other end sent a %w; check that only pgcinch talks to this port, and report it if so", err)
	default:
		return fmt.Errorf("the link to the other end broke: %w", err)
	}
}

// databaseOutlet discards what a database no longer reads, so that its last message still reaches the client.
type databaseOutlet struct {
	database io.Writer
	err      error
}

func (o *databaseOutlet) Write(p []byte) (int, error) {
	if o.err == nil {
		_, o.err = o.database.Write(p)
	}
	return len(p), nil
}

type clientOutlet struct {
	client  io.Writer
	replies *replies
	err     error
}

func (o *clientOutlet) Write(p []byte) (int, error) {
	if n := o.replies.pass(p); n > 0 {
		_, o.err = o.client.Write(p[:n])
	}
	return len(p), o.err
}
