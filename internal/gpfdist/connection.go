package gpfdist

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lingerTime is how long a client has to close after its reply. To close first,
// with its bytes unread, would reset the connection and destroy the reply's end.
const lingerTime = time.Minute

// connection carries one request.
type connection struct {
	net.Conn // socket, or TLS over it
	socket   *net.TCPConn
	reader   *bufio.Reader
	// gone is set by watch, and ends when the client closes. Only watch's goroutine may then use reader.
	gone context.Context
}

// connectionError is a failure after which no reply can be sent.
type connectionError struct{ error }

func (e connectionError) Unwrap() error { return e.error }

func newConnection(socket net.Conn, config *tls.Config) *connection {
	c := &connection{Conn: socket}
	c.socket, _ = socket.(*net.TCPConn)
	if config != nil {
		c.Conn = tls.Server(socket, config)
	}
	c.reader = bufio.NewReaderSize(c.Conn, 1024)
	return c
}

func (c *connection) handshake() error {
	if secure, ok := c.Conn.(*tls.Conn); ok {
		return secure.Handshake()
	}
	return nil
}

// setDeadline limits reading from now on; 0 is no limit.
func (c *connection) setDeadline(wait time.Duration) {
	var deadline time.Time
	if wait > 0 {
		deadline = time.Now().Add(wait)
	}
	_ = c.SetReadDeadline(deadline) // it fails only where the read will
}

func (c *connection) send(text string) error { return c.sendParts([]byte(text)) }

func (c *connection) sendParts(parts ...[]byte) error {
	if _, err := (*net.Buffers)(&parts).WriteTo(c.Conn); err != nil {
		return connectionError{err}
	}
	return nil
}

// sendFromFile sends head and then a part of a file, with no copy where the
// system can. It is not for TLS.
func (c *connection) sendFromFile(head []byte, file *os.File, offset int64, length int) error {
	if err := c.sendParts(head); err != nil {
		return err
	}
	raw, err := c.socket.SyscallConn()
	if err == nil {
		err = raw.Write(func(socket uintptr) (done bool) {
			for length > 0 {
				from := offset // only Linux moves it
				n, err := unix.Sendfile(int(socket), int(file.Fd()), &from, length)
				if n > 0 {
					offset, length = offset+int64(n), length-n
				}
				if err != nil || n <= 0 {
					return !errors.Is(err, unix.EAGAIN)
				}
			}
			return true
		})
	}
	if err == nil && length > 0 {
		// sendfile may not support this file system. If it failed for another reason, a plain copy fails too.
		if _, err = io.CopyN(c.Conn, io.NewSectionReader(file, offset, int64(length)), int64(length)); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	if err != nil {
		return connectionError{err}
	}
	return nil
}

// resetOnClose makes any end of the connection, even the death of this process,
// an error for the client.
func (c *connection) resetOnClose(reset bool) {
	seconds := -1
	if reset {
		seconds = 0
	}
	_ = c.socket.SetLinger(seconds) // it fails only on a closed socket
}

// watch discards all further input, and returns a context that ends with it.
func (c *connection) watch() context.Context {
	if c.gone == nil {
		var leave context.CancelFunc
		c.gone, leave = context.WithCancel(context.Background())
		go func() {
			defer leave()
			_, _ = io.Copy(io.Discard, c.reader)
		}()
	}
	return c.gone
}

// close gives the client some time to close first. If that time is 0, it also
// skips TLS's close_notify.
func (c *connection) close(patience time.Duration) {
	defer c.socket.Close()
	if patience == 0 {
		return
	}
	if secure, ok := c.Conn.(*tls.Conn); ok && secure.CloseWrite() != nil {
		return
	}
	if c.socket.CloseWrite() == nil {
		c.setDeadline(patience)
		<-c.watch().Done()
	}
}
