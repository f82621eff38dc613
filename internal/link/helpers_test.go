package link

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pgcinch/pgcinch/internal/sys/metrics"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// logBook is a log that tests can read while it is written.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logBook) await(t *testing.T, phrase string) {
	t.Helper()
	pgtest.WaitFor(t, phrase+" in the log", func() bool { return strings.Contains(l.String(), phrase) })
}

func keysOf(t *testing.T, lines ...string) *Keys {
	t.Helper()
	keys, err := parseKeys([]byte(strings.Join(lines, "\n")))
	pgtest.Must(t, err)
	return keys
}

func listen(t *testing.T) (net.Listener, Address) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	pgtest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, Address{network: "tcp", host: "127.0.0.1", target: listener.Addr().String()}
}

// pair is two ends, in front of a listener where the test plays the database.
type pair struct {
	t                      *testing.T
	client                 *Client
	server                 *Server
	near, far              Address
	database               net.Listener
	log                    *logBook
	stopClient, stopServer func()
}

func newPair(t *testing.T, adjust func(*ClientOptions, *ServerOptions)) *pair {
	t.Helper()
	p, keys := &pair{t: t, log: new(logBook)}, keysOf(t, NewKey())
	options := func() Options {
		return Options{Keys: keys, MaxConnections: 100, Log: slog.New(slog.NewTextHandler(p.log, nil)), Metrics: new(metrics.Registry)}
	}
	c, s := ClientOptions{Options: options()}, ServerOptions{Options: options(), Upstream: Upstream{SSLMode: "disable"}}
	var near, far net.Listener
	near, p.near = listen(t)
	far, p.far = listen(t)
	p.database, s.Upstream.Address = listen(t)
	if c.Server = p.far; adjust != nil {
		adjust(&c, &s)
	}
	var err error
	p.client, err = NewClient(c)
	pgtest.Must(t, err)
	p.server, err = NewServer(s)
	pgtest.Must(t, err)
	p.stopClient, p.stopServer = background(t, p.client.Serve, near), background(t, p.server.Serve, far)
	return p
}

// background serves until the test ends, or stop is called, which waits for the drain.
func background(t *testing.T, serve func(context.Context, net.Listener), listener net.Listener) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { serve(ctx, listener) })
	stop = func() { cancel(); serving.Wait() }
	t.Cleanup(stop)
	return stop
}

func plaintextLink(c *ClientOptions, s *ServerOptions) { c.Keys, s.Keys = nil, nil }

// talker is a connection whose methods fail the test.
type talker struct {
	net.Conn
	t *testing.T
}

func newTalker(t *testing.T, conn net.Conn, err error) talker {
	t.Helper()
	pgtest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	pgtest.Must(t, conn.SetDeadline(time.Now().Add(3*time.Minute))) // turns a hang into a failure
	return talker{conn, t}
}

func (p *pair) dial(a Address) talker {
	p.t.Helper()
	conn, err := net.Dial(a.network, a.target)
	return newTalker(p.t, conn, err)
}

func (p *pair) accept() talker {
	p.t.Helper()
	conn, err := p.database.Accept()
	return newTalker(p.t, conn, err)
}

func packetOf(code uint32, rest string) []byte {
	return append(be.AppendUint32(be.AppendUint32(nil, uint32(8+len(rest))), code), rest...)
}

func message(letter byte, body string) []byte { return appendMessage(nil, letter, []byte(body)) }

var (
	startup   = packetOf(3<<16, "user\x00ann\x00options\x00-c token=hunter2\x00\x00")
	challenge = message('R', "\x00\x00\x00\x03")
)

// begin sends a startup packet to the client end.
func (p *pair) begin() talker {
	p.t.Helper()
	app := p.dial(p.near)
	app.send(startup)
	return app
}

// connect returns the two sides of a connection that is being relayed.
func (p *pair) connect() (app, database talker) {
	p.t.Helper()
	app, database = p.begin(), p.accept()
	database.expect(startup)
	pass(database, app, challenge)
	return app, database
}

func pass(from, to talker, b []byte) {
	from.t.Helper()
	from.send(b)
	to.expect(b)
}

func (c talker) send(b []byte) {
	c.t.Helper()
	_, err := c.Write(b)
	pgtest.Must(c.t, err)
}

func (c talker) expect(want []byte) {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); err != nil || !bytes.Equal(got, want) {
		c.t.Fatalf("got %.200q, want %.200q: %v", got[:n], want, err)
	}
}

// rest reads until the other side closes, politely or not.
func (c talker) rest() string {
	c.t.Helper()
	b, err := io.ReadAll(c)
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // Read does not wrap it
		c.t.Fatal(err)
	}
	return string(b)
}

func (c talker) expectFatal(phrase string) {
	c.t.Helper()
	if got := c.rest(); !strings.HasPrefix(got, "E") || !strings.Contains(got, "SFATAL\x00") || !strings.Contains(got, phrase) {
		c.t.Errorf("got %q, want a fatal error with %q", got, phrase)
	}
}

func (c talker) closeWrite() { pgtest.Must(c.t, c.Conn.(*net.TCPConn).CloseWrite()) }
