package sftp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

// connection is one SFTP session, which all calls share. The server answers its requests in
// turn, so one Watchdog judges them all.
type connection struct {
	*sftp.Client
	socket   net.Conn
	watchdog *remote.Watchdog
	tooSlow  atomic.Bool
	closed   atomic.Bool
}

type watchedSocket struct {
	net.Conn
	watchdog *remote.Watchdog
}

func (s watchedSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.watchdog.Moved(n)
	return n, err
}

func (s watchedSocket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	s.watchdog.Moved(n)
	return n, err
}

// connect returns the connection, and makes a new one if the last has failed.
func (s *server) connect(ctx context.Context) (*connection, error) {
	select {
	case s.connecting <- struct{}{}:
		defer func() { <-s.connecting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if c := s.current.Load(); c != nil && !c.closed.Load() {
		return c, nil
	}
	socket, err := remote.Dial(ctx, s.options.Timeout, s.login.address)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: socket}
	c.watchdog = remote.NewWatchdog(s.options.Timeout, func() {
		c.tooSlow.Store(true)
		c.close()
	})
	err = c.do(ctx, func() error {
		client, err := s.login.handshake(watchedSocket{socket, c.watchdog})
		if err != nil {
			return err
		}
		c.Client, err = c.startSFTP(client)
		if err != nil && strings.Contains(err.Error(), "subsystem request failed") {
			return remote.Final(errors.New("the SSH server does not offer SFTP; enable its sftp subsystem"))
		}
		return err
	})
	if err != nil {
		c.close()
		return nil, err
	}
	go func() {
		_ = c.Wait() // the next call connects again, whatever the cause
		c.close()
	}()
	s.current.Store(c)
	return c, nil
}

// replies counts each reply as progress. Writes that lie in the network's buffers
// have been counted long before, and only their short replies show that they move.
type replies struct {
	io.Reader
	watchdog *remote.Watchdog
}

func (r replies) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.watchdog.Answered()
	return n, err
}

func (c *connection) startSFTP(client *ssh.Client) (*sftp.Client, error) {
	session, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	requests, errIn := session.StdinPipe()
	answers, errOut := session.StdoutPipe()
	remarks, errRemarks := session.StderrPipe()
	if err := errors.Join(errIn, errOut, errRemarks, session.RequestSubsystem("sftp")); err != nil {
		return nil, err
	}
	go io.Copy(io.Discard, remarks) //nolint:errcheck // left unread, they would use up the session's window
	return sftp.NewClientPipe(replies{answers, c.watchdog}, requests)
}

func (c *connection) close() {
	c.closed.Store(true)
	_ = c.socket.Close() // all that was written has been answered, or has failed
}

// cancelGrace is how long a cancelled call may go on. Only the end of the connection, which
// others share, can stop it.
const cancelGrace = time.Second

// do runs requests under the Watchdog. What the server has refused is final.
func (c *connection) do(ctx context.Context, requests func() error) (err error) {
	done := make(chan struct{})
	defer close(done)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(cancelGrace):
			c.close()
		}
	})()
	c.watchdog.Wait(func() { err = requests() })
	c.watchdog.Answered()
	switch {
	case err == nil:
		return nil
	case c.tooSlow.Load():
		return remote.ErrTooSlow
	case isFailure(err):
		return remote.Final(fmt.Errorf("%w; SFTP does not tell the cause, but the server's disk may be full", err))
	case isRefusal(err):
		return remote.Final(err)
	}
	return err
}

// isFailure reports whether the server has answered with the status that stands for any
// cause, such as a name that is taken or a full disk.
func isFailure(err error) bool {
	status, ok := errors.AsType[*sftp.StatusError](err)
	return ok && status.FxCode() == sftp.ErrSSHFxFailure
}

// isRefusal reports whether an error is the server's answer, not a fault of the connection.
func isRefusal(err error) bool {
	_, ok := errors.AsType[*sftp.StatusError](err)
	return ok || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

// unlessRefused drops the server's refusal of a step that not every server allows.
func unlessRefused(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}

// do runs requests on the store's folder.
func (s *server) do(ctx context.Context, requests func(folder) error) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return c.do(ctx, func() error { return requests(folder{c, s.root}) })
}

func (s *server) Close() error {
	if c := s.current.Load(); c != nil {
		c.close()
	}
	return nil
}
