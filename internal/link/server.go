package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/link/wirecodec"
)

// helloTimeout is how long a peer may take to authenticate and say hello.
const helloTimeout = 15 * time.Second

// ServerOptions configure the end beside the database.
type ServerOptions struct {
	Options
	Upstream Upstream
	// RequirePassword refuses a client that the database lets in without a challenge.
	RequirePassword bool
}

// A Server is the end beside the database.
type Server struct {
	*end
	current atomic.Pointer[serverOpener]
}

// serverOpener opens connections with one reading of the keys and the certificates.
type serverOpener struct {
	*end
	options        ServerOptions
	linkTLS        *tls.Config // nil for plaintext
	database       *database
	channelBinding reminder
}

// NewServer returns a Server that is ready to serve.
func NewServer(o ServerOptions) (*Server, error) {
	v := &Server{end: newEnd(o.Options)}
	return v, v.Reload(o)
}

// Reload makes new connections use o's keys and certificates. After an error nothing has changed.
func (v *Server) Reload(o ServerOptions) (err error) {
	opener := &serverOpener{end: v.end, options: o}
	if opener.database, err = newDatabase(o.Upstream); err != nil {
		return err
	}
	if o.Keys != nil {
		if opener.linkTLS, err = o.Keys.tlsConfig(serverRole, clientRole); err != nil {
			return err
		}
		grantTickets(opener.linkTLS)
	}
	v.current.Store(opener)
	return nil
}

// Serve relays the listener's connections until ctx ends. It then drains them, and closes the listener.
func (v *Server) Serve(ctx context.Context, listener net.Listener) { v.serve(ctx, listener, v.open) }

// ServePipes relays one connection, in plaintext. It logs its error too.
func (v *Server) ServePipes(ctx context.Context, in io.ReadCloser, out io.WriteCloser) error {
	return v.handle(ctx, pipes{in, out}, "stdin", v.open)
}

func (v *Server) open(s *session, conn io.ReadWriteCloser) error {
	s.interrupt = func(request packet) { _ = v.current.Load().database.cancel(s, request) }
	return v.current.Load().open(s, conn)
}

func (v *serverOpener) open(s *session, conn io.ReadWriteCloser) error {
	deadline := time.AfterFunc(helloTimeout, func() { s.cancel(fmt.Errorf("the peer did not say hello within %v", helloTimeout)) })
	defer deadline.Stop()
	link, err := v.authenticate(s.newCarrier(conn, v.Keepalive))
	if err != nil {
		return err
	}
	h, err := readHandshake[hello](link)
	if _, secured := link.(*tls.Conn); secured && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
		return errSilent // its ticket was unknown here, so it has left the new one unread and starts again
	} else if err != nil {
		return fmt.Errorf("no hello: %w", err)
	}
	first, err := readPacket(link)
	deadline.Stop()

	var w welcome
	if err == nil {
		w, err = v.connect(s, h, first)
	}
	if err != nil {
		w = welcome{Refusal: asRefusal(err)}
	}
	if _, writeErr := link.Write(appendHandshake(nil, w)); err != nil || writeErr != nil {
		return errors.Join(err, writeErr)
	}
	if s.peer != nil {
		s.link = link
	}
	return nil
}

// authenticate returns the link once the peer has proved that it has a key, if this end has one.
func (v *serverOpener) authenticate(link *carrier) (io.ReadWriteCloser, error) {
	first, err := link.peek(link.stream)
	switch {
	case err != nil:
		return nil, err
	case first == tlsHandshakeRecord && v.linkTLS != nil:
		secured := tls.Server(link, v.linkTLS)
		if err := secured.Handshake(); err != nil {
			return nil, fmt.Errorf("the peer did not authenticate: %w", err)
		}
		return secured, nil
	case first == magic[0] && v.linkTLS == nil:
		return link, nil
	case first == magic[0] || first == tlsHandshakeRecord:
		err = errKeyOnOneEnd
		_, _ = link.Write(appendHandshake(nil, welcome{Refusal: asRefusal(err)}))
	default:
		err = errors.New("this port is the link's server end; connect to `pgcinch link client` instead")
		// libpq shows no error that comes in answer to a request for encryption.
		for range 2 {
			if p, err := readPacket(link); err != nil || p.code() != sslRequest && p.code() != gssRequest {
				break
			}
			_, _ = link.Write([]byte{'N'})
		}
		tellClient(link, err)
	}
	return nil, err
}

// connect hands a startup packet or a cancel request to the database.
func (v *serverOpener) connect(s *session, h hello, first packet) (w welcome, err error) {
	if s.settings, err = h.agree(v.Settings); err != nil {
		return w, err
	}
	w = welcome{Version: Version, Compression: s.settings.Compression.String(), ForgetQueries: s.settings.ForgetQueries}
	if h.Describe {
		w.Database = v.database.Address.place()
		return w, nil
	}
	if first.code() == cancelRequest {
		return w, v.database.cancel(s, first)
	}
	if err := v.admit(s); err != nil {
		return w, err
	}
	peer, g, err := v.database.start(s, first)
	if err != nil {
		return w, err
	}
	if w.Passwordless = g.letsIn(); w.Passwordless && v.options.RequirePassword {
		return w, &refusal{Code: invalidAuthorization, Message: "the database asked for no password, and the link server has --require-password; change pg_hba.conf"}
	} else if w.Passwordless {
		v.warnPasswordless()
	}
	if h.Certificate == nil {
		s.bindingWithdrawn = g.offersChannelBinding()
		g.withdrawChannelBinding()
	} else if g.offersChannelBinding() && !peer.wasShown(h.Certificate) && v.channelBinding.due() {
		v.Log.Warn("SCRAM channel binding cannot work, since the link client shows another certificate than the database; " +
			"give it the database's certificate and key, connect with channel_binding=disable, or use --upstream-sslmode disable on a local hop")
	}
	peer.unread = g.bytes()
	s.peer, s.side = peer, wirecodec.Server
	return w, nil
}
