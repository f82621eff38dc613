package link

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
)

// meter counts the bytes of one connection, and adds them to the end's totals.
type meter struct {
	totals
	own atomic.Int64
}

func (m *meter) read(n int, err error) (int, error) {
	m.own.Add(int64(n))
	m.in.Add(n)
	return n, err
}

func (m *meter) wrote(n int, err error) (int, error) {
	m.own.Add(int64(n))
	m.out.Add(n)
	return n, err
}

// pushback holds bytes that were read early, and are to be read again.
type pushback struct{ unread []byte }

func (b *pushback) read(p []byte, then io.Reader) (int, error) {
	if len(b.unread) == 0 {
		return then.Read(p)
	}
	n := copy(p, b.unread)
	if b.unread = b.unread[n:]; len(b.unread) == 0 {
		b.unread = nil
	}
	return n, nil
}

// peek returns the first byte of a connection, which tells TLS from all else.
func (b *pushback) peek(conn io.Reader) (byte, error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		return 0, errSilent
	}
	b.unread = first
	return first[0], nil
}

const tlsHandshakeRecord = 0x16

// socket is a connection with a client or a database, below any TLS.
type socket struct {
	net.Conn
	pushback
	// nonBlocking makes reads return only what has arrived. A deadline in the past would fail without reading.
	nonBlocking bool
	stopped     atomic.Bool
}

// stopReading makes reads end, also one that waits. Like stopWriting, it fails only if the peer has gone.
func (s *socket) stopReading() {
	s.stopped.Store(true)
	if half, ok := s.Conn.(interface{ CloseRead() error }); ok {
		_ = half.CloseRead()
	}
}

func (s *socket) stopWriting() {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.stopped.Load() {
		return 0, io.EOF
	}
	if !s.nonBlocking || len(s.unread) > 0 {
		return s.read(p, s.Conn)
	}
	raw, err := s.Conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return 0, err
	}
	if failure := raw.Read(func(fd uintptr) bool { n, err = syscall.Read(int(fd), p); return true }); failure != nil {
		return 0, failure
	}
	switch {
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EINTR):
		return 0, os.ErrDeadlineExceeded
	case err == nil && n == 0:
		return 0, io.EOF
	}
	return max(n, 0), err
}

// endpoint is the same connection above TLS, if it has that.
type endpoint struct {
	net.Conn
	pushback
	socket *socket
	meter  *meter
}

func (s *session) newEndpoint(conn net.Conn) *endpoint {
	below := &socket{Conn: conn}
	return &endpoint{Conn: below, socket: below, meter: &s.plain}
}

func (e *endpoint) Read(p []byte) (int, error)  { return e.meter.read(e.Conn.Read(p)) }
func (e *endpoint) Write(p []byte) (int, error) { return e.meter.wrote(e.Conn.Write(p)) }

// ReadWithin makes an endpoint a wirecodec.Source. Only it returns what was pushed back.
func (e *endpoint) ReadWithin(p []byte, patience time.Duration) (int, error) {
	if e.socket.nonBlocking = patience == 0; patience == 0 {
		patience = wirecodec.Forever
	}
	if err := e.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return 0, err
	}
	return e.read(p, e)
}

// secure completes a TLS handshake on the endpoint's socket, and uses it from then on.
func (e *endpoint) secure(conn *tls.Conn) error {
	e.Conn = conn
	return conn.Handshake()
}

func (e *endpoint) tlsState() (tls.ConnectionState, bool) {
	if conn, ok := e.Conn.(*tls.Conn); ok {
		return conn.ConnectionState(), true
	}
	return tls.ConnectionState{}, false
}

// closeWrite tells the peer that nothing more will come. It fails only if the peer has gone.
func (e *endpoint) closeWrite() {
	if conn, ok := e.Conn.(*tls.Conn); ok {
		_ = conn.CloseWrite()
	}
	e.socket.stopWriting()
}

// carrier is a connection with the other end, below TLS: a socket, or a pair of pipes.
type carrier struct {
	net.Conn // nil for pipes, which never carry TLS
	pushback
	stream io.ReadWriteCloser
	meter  *meter
	ctx    context.Context
}

func (s *session) newCarrier(stream io.ReadWriteCloser, keepalive time.Duration) *carrier {
	conn, _ := stream.(net.Conn)
	if tcp, ok := conn.(*net.TCPConn); ok {
		setSocketOptions(tcp, keepalive)
	}
	return &carrier{Conn: conn, stream: stream, meter: &s.wire, ctx: s.ctx}
}

func (c *carrier) Read(p []byte) (int, error) { return c.meter.read(c.read(p, c.stream)) }
func (c *carrier) Close() error               { return c.stream.Close() }

// Write fails once the session is cut off. The peer may be closed first, and the other
// end must not be told that this was an orderly close.
func (c *carrier) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.meter.wrote(c.stream.Write(p))
}
