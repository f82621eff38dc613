// Package gpfdist is a file server for the external tables of Greenplum and
// Cloudberry, which stands in for their program of the same name.
//
// The segments of a cluster each connect for one scan of a table. Those requests
// share a session, which hands every block of rows to exactly one of them, or
// appends every batch that they send exactly once.
package gpfdist

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/gpfdist/files"
	"github.com/pgcinch/pgcinch/internal/gpfdist/wire"
	"github.com/pgcinch/pgcinch/internal/sys/gctune"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
)

// Server is a listening gpfdist.
type Server struct {
	config     Config
	log        *slog.Logger
	listener   net.Listener
	tls        *tls.Config
	tree       *files.Tree
	transforms map[string]*files.Transform

	sessions   sessions
	compressor compressor
	stats      stats
	// Spare blocks, of each size.
	textBlocks, csvBlocks, zstdBlocks sync.Pool
	// ctx ends with Serve.
	ctx context.Context
	// work counts the goroutines that use sessions or the compressor.
	work sync.WaitGroup
}

// Listen checks the settings and takes a port. Serve must follow.
func Listen(config Config) (*Server, error) {
	config = config.withDefaults()
	workDir, err := config.Resolve(".")
	if err != nil {
		return nil, err
	}
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	s := &Server{config: config, log: config.Log, sessions: sessions{byKey: map[sessionKey]*session{}}}
	s.stats.register()
	if s.tree, err = files.NewTree(files.Config{
		Dir: config.Dir, WorkDir: workDir, Fixed: config.Files, FollowSymlinks: config.FollowSymlinks, Sync: config.Sync,
	}); err != nil {
		return nil, err
	}
	if config.TLSDir != "" {
		if s.tls, err = loadTLS(workDir, config.AnyClient); err != nil {
			return nil, err
		}
	}
	if config.Transforms != "" {
		if s.transforms, err = files.LoadTransforms(files.From(workDir, config.Transforms)); err != nil {
			return nil, err
		}
	}
	for port := config.Port; ; port++ {
		if s.listener, err = net.Listen("tcp", net.JoinHostPort(config.Bind, strconv.Itoa(port))); err == nil {
			return s, nil
		}
		if port >= config.LastPort || !errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("%w: %w", ErrListen, err)
		}
	}
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() *net.TCPAddr {
	addr, _ := s.listener.Addr().(*net.TCPAddr)
	return addr
}

// ReadyLine returns the line that gpload waits for.
func (s *Server) ReadyLine() string {
	scheme := "HTTP"
	if s.tls != nil {
		scheme = "HTTPS"
	}
	return fmt.Sprintf("Serving %s on port %d, directory %s", scheme, s.Addr().Port, s.config.Dir)
}

// Metrics returns the server's counters.
func (s *Server) Metrics() *metrics.Registry { return &s.stats.registry }

// Serve answers requests until ctx ends or the watchdog fires, and returns that
// cause. It then fails the unfinished transfers, and closes all files.
func (s *Server) Serve(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s.ctx = ctx
	context.AfterFunc(ctx, func() { _ = s.listener.Close() })
	s.compressor.start(s.config.Threads)
	s.work.Go(func() { s.maintain(stop) })

	for ctx.Err() == nil {
		if socket, err := s.listener.Accept(); err == nil {
			count := s.stats.connections.Add(1)
			s.work.Go(func() { s.serveConnection(socket, count) })
		} else if ctx.Err() == nil {
			s.log.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond) // such as for want of descriptors
		}
	}
	s.work.Wait()
	s.sessions.close()
	s.compressor.stop()
	return context.Cause(ctx)
}

// maintain runs the watchdog, and returns the memory of long rows once the server is quiet.
func (s *Server) maintain(stop context.CancelCauseFunc) {
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	var moved uint64
	for active, quietTicks := time.Now(), 0; ; quietTicks++ {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		if total := s.stats.fileBytesRead.Value() + s.stats.fileBytesWritten.Value() + s.stats.bytesSent.Value(); total != moved {
			moved, active, quietTicks = total, time.Now(), 0
		}
		if quietTicks > 0 && s.stats.usedMemory.Swap(false) {
			gctune.GiveBack()
		}
		if limit := s.config.Watchdog; limit > 0 && time.Since(active) >= limit {
			stop(fmt.Errorf("no rows were read or written for %v, the limit in GPFDIST_WATCHDOG_TIMER", limit))
		}
	}
}

// serveConnection answers one connection. count is how many are open, this one included.
func (s *Server) serveConnection(socket net.Conn, count int64) {
	c := newConnection(socket, s.tls)
	defer context.AfterFunc(s.ctx, func() { _ = socket.Close() })()
	defer s.stats.connections.Add(-1)

	patience := lingerTime
	var err error
	if count > int64(s.config.MaxConnections) {
		patience = time.Second
		c.setDeadline(patience)
		err = &wire.StatusError{Code: 503, Reason: fmt.Sprintf("more than %d connections; raise --max-connections", s.config.MaxConnections)}
	} else {
		err = s.serveRequest(c)
	}
	if refusal := s.refusalFor(err); refusal != nil {
		s.stats.refusals.Add(1)
		s.log.Warn("refused", "client", socket.RemoteAddr(), "status", refusal.Code, "reason", err)
		err = c.send(refusal.Reply(s.config.Version))
	}
	if err != nil {
		s.log.Debug("connection lost", "client", socket.RemoteAddr(), "error", err)
		patience = 0
	}
	c.close(patience)
}

func (s *Server) serveRequest(c *connection) error {
	protocol := -1
	if s.config.Protocol != nil {
		protocol = *s.config.Protocol
	}
	c.setDeadline(s.config.HeadTimeout)
	if err := c.handshake(); err != nil {
		s.log.Warn("TLS handshake failed", "client", c.RemoteAddr(), "error", err)
		return connectionError{err}
	}
	r, err := wire.ReadRequest(c.reader, protocol)
	c.setDeadline(0)
	if err != nil {
		return receiveFailure(err)
	}
	s.stats.requests.Add(1)
	s.log.Debug("request", "client", c.RemoteAddr(), "write", r.Write, "path", r.Path, "segment", r.Segment, "sequence", r.Sequence)
	s.log.Log(s.ctx, LogHeaders, "headers", "client", c.RemoteAddr(), "headers", r.Head)
	if r.Status {
		return c.send(wire.OK(s.config.Version, -1, 0) + s.stats.page())
	}

	transform := s.transforms[r.Transform]
	if r.Transform != "" && (transform == nil || transform.Output != r.Write) {
		if r.Write {
			return wire.BadRequest("invalid request (unsupported output #transform)")
		}
		return wire.BadRequest("invalid request (unsupported input #transform)")
	}
	if r.Write {
		return s.serveWrite(c, r, transform)
	}
	return s.serveRead(c, r, transform)
}

// LogHeaders is the log level that shows each request's headers.
const LogHeaders = slog.LevelDebug - 4

// receiveFailure classes an error from reading a request.
func receiveFailure(err error) error {
	if _, refused := errors.AsType[*wire.StatusError](err); refused {
		return err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return &wire.StatusError{Code: 408, Reason: "time out"}
	}
	return connectionError{err}
}

// refusalFor returns the reply for an error, or nil if none can be sent. It
// names files from the served folder, whose own path only the log may show.
func (s *Server) refusalFor(err error) *wire.StatusError {
	if _, lost := errors.AsType[connectionError](err); lost || err == nil {
		return nil
	}
	code, reason := 500, strings.ReplaceAll(err.Error(), s.config.Dir+"/", "")
	reason = strings.ReplaceAll(reason, s.config.Dir, ".")
	if refusal, ok := errors.AsType[*wire.StatusError](err); ok {
		code = refusal.Code
	}
	// Tests and scripts compare some of the C server's reasons whole.
	switch kind, _ := errors.AsType[files.Kind](err); kind {
	case files.ErrUnsafe:
		code = 400
	case files.ErrFolder:
		code, reason = 403, string(kind)
	case files.ErrOutside:
		code = 403
	case files.ErrNotFound, files.ErrNoMatch, files.ErrMany, files.ErrPipeTaken:
		code, reason = 404, string(kind)
	case files.ErrOpen:
		code = 404
	case files.ErrUnsupported:
		code = 415
	}
	return &wire.StatusError{Code: code, Reason: reason}
}
