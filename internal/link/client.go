package link

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
)

// ClientOptions configure the end beside the applications.
type ClientOptions struct {
	Options
	Server Address
	// Command, if set, takes the place of Server: a shell command for each
	// connection, whose standard input and output lead to a server end.
	Command string
	// Certificate lets applications use TLS.
	Certificate *tls.Certificate
	RequireTLS  bool
}

// A Client is the end beside the applications.
type Client struct {
	*end
	current atomic.Pointer[clientOpener]
}

// clientOpener opens connections with one reading of the keys and the certificate.
type clientOpener struct {
	*end
	options ClientOptions
	linkTLS *resumer // nil for plaintext
	peerTLS *tls.Config
}

// NewClient returns a Client that is ready to serve.
func NewClient(o ClientOptions) (*Client, error) {
	c := &Client{end: newEnd(o.Options)}
	return c, c.Reload(o)
}

// Reload makes new connections use o's keys and certificate. After an error nothing has changed.
func (c *Client) Reload(o ClientOptions) error {
	opener := &clientOpener{end: c.end, options: o}
	if o.Certificate != nil {
		opener.peerTLS = &tls.Config{Certificates: []tls.Certificate{*o.Certificate}, NextProtos: []string{alpnName}, SessionTicketsDisabled: true}
	}
	if o.Keys != nil {
		config, err := o.Keys.tlsConfig(clientRole, serverRole)
		if err != nil {
			return err
		}
		opener.linkTLS = &resumer{config: config}
	}
	c.current.Store(opener)
	return nil
}

// Serve relays the listener's connections until ctx ends. It then drains them, and closes the listener.
func (c *Client) Serve(ctx context.Context, listener net.Listener) { c.serve(ctx, listener, c.open) }

func (c *Client) open(s *session, conn io.ReadWriteCloser) error {
	s.interrupt = func(request packet) { _, _, _ = c.current.Load().greet(s, hello{}, request) }
	return c.current.Load().open(s, conn)
}

func (c *clientOpener) open(s *session, conn io.ReadWriteCloser) error {
	s.peer, s.side = s.newEndpoint(conn.(net.Conn)), wirecodec.Client
	first, err := c.negotiate(s.peer)
	if err == nil {
		err = c.connect(s, first)
	}
	if err != nil && !errors.Is(err, errSilent) {
		tellClient(s.peer, err)
	}
	return err
}

// negotiate answers requests for encryption, and returns the packet that follows them.
func (c *clientOpener) negotiate(client *endpoint) (packet, error) {
	asked := map[uint32]bool{}
	if first, err := client.socket.peek(client.socket.Conn); err != nil {
		return nil, err
	} else if first == tlsHandshakeRecord {
		if err := c.secure(client, true); err != nil {
			return nil, err
		}
	}
	for {
		p, err := readPacket(client)
		if errors.Is(err, io.EOF) {
			return nil, errSilent // it did not like the answer
		} else if err != nil {
			return nil, err
		}
		_, secured := client.tlsState()
		switch code := p.code(); {
		case code != sslRequest && code != gssRequest:
			if c.options.RequireTLS && !secured && code != cancelRequest {
				return nil, &refusal{Code: invalidAuthorization, Message: "this end accepts only TLS; connect with sslmode=require"}
			}
			return p, nil
		case asked[code] || secured:
			return nil, &refusal{Code: protocolViolation, Message: "encryption was requested twice"}
		case code == sslRequest && c.peerTLS != nil:
			if _, err = client.Write([]byte{'S'}); err == nil {
				err = c.secure(client, false)
			}
		default:
			asked[code] = true
			_, err = client.Write([]byte{'N'})
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *clientOpener) secure(client *endpoint, direct bool) error {
	if c.peerTLS == nil {
		return errors.New("a client began with TLS, and this end has no certificate; give it --tls-cert and --tls-key")
	}
	if err := client.secure(tls.Server(client.socket, c.peerTLS)); err != nil {
		return fmt.Errorf("TLS with the client failed: %w", err)
	}
	if state, _ := client.tlsState(); direct && state.NegotiatedProtocol != alpnName {
		return &refusal{Code: protocolViolation, Message: "direct TLS needs the ALPN protocol " + alpnName}
	}
	return nil
}

// connect hands a startup packet or a cancel request to the server end.
func (c *clientOpener) connect(s *session, first packet) error {
	// A cancel request does not count against the limit: it may be what frees a connection.
	if first.code() != cancelRequest {
		if err := c.admit(s); err != nil {
			return err
		}
	}
	var h hello
	if _, secured := s.peer.tlsState(); secured {
		digest := sha256.Sum256(c.options.Certificate.Certificate[0])
		h.Certificate = digest[:]
	}
	link, w, err := c.greet(s, h, first)
	if err != nil {
		return err
	}
	// The welcome to a cancel request comes once the database has acted on it, and only then may the client go on.
	if s.settings, err = w.settings(c.Settings); err != nil || first.code() == cancelRequest {
		return err
	}
	if w.Passwordless && c.options.Command == "" { // through a command, the server end warns on the same terminal
		c.warnPasswordless()
	}
	s.link = link
	return nil
}

// greet opens a link with h, to which it adds this end's wishes.
func (c *clientOpener) greet(s *session, h hello, first packet) (link io.ReadWriteCloser, w welcome, err error) {
	if link, err = c.dial(s, true); err != nil {
		return nil, w, err
	}
	h.Versions, h.Compression, h.ForgetQueries = []int{Version}, c.Compression.String(), c.ForgetQueries
	// If the write fails, the read says why.
	_, _ = link.Write(slices.Concat(appendHandshake(nil, h), first))
	if w, err = readHandshake[welcome](link); err != nil {
		return nil, w, c.explain(err)
	}
	return link, w, nil
}

func (c *clientOpener) dial(s *session, mayResume bool) (io.ReadWriteCloser, error) {
	var conn io.ReadWriteCloser
	var err error
	if c.options.Command != "" {
		conn, err = startCommand(c.options.Command)
	} else {
		conn, err = c.options.Server.dial(s.ctx, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the link server: %w; check that `pgcinch link server` runs there", err)
	}
	s.own(conn)
	link := s.newCarrier(conn, c.Keepalive)
	if c.linkTLS == nil {
		return link, nil
	}
	secured, err := c.linkTLS.handshake(link, mayResume)
	if errors.Is(err, errNotResumed) {
		_ = conn.Close()
		return c.dial(s, false)
	} else if err != nil {
		return nil, c.explain(err)
	}
	return secured, nil
}

// explain names the likely cause of a handshake that failed.
func (c *clientOpener) explain(err error) error {
	alert, _ := errors.AsType[*net.OpError](err)
	record, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case c.options.Command != "":
		return fmt.Errorf("the --exec command did not answer as a link server (%w); it must run `pgcinch link server --stdio`, and print nothing itself", err)
	case errors.Is(err, errWrongKey), alert != nil && alert.Op == "remote error":
		return errWrongKey
	case notTLS && string(record.RecordHeader[:len(magic)]) == magic:
		return errKeyOnOneEnd
	}
	return fmt.Errorf("%s did not answer as a link server (%w); check that --server names `pgcinch link server`, not the database", c.options.Server, err)
}

var errKeyOnOneEnd = errors.New("one end has --key-file and the other --insecure-plaintext; give both the same")
