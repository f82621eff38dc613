package link

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

// A full handshake costs 3.5 KB, mostly for its post-quantum key exchange. So later connections
// resume it: each mixes its secret with a fresh X25519 exchange, and none has early data.

const (
	ticketLifetime = time.Hour
	maxTickets     = 4096
)

// grantTickets lets a server's peers resume. The secrets stay in its memory, so a ticket is only a short name.
func grantTickets(config *tls.Config) {
	sessions := tls.NewLRUClientSessionCache(maxTickets)
	config.WrapSession = func(conn tls.ConnectionState, state *tls.SessionState) ([]byte, error) {
		if conn.DidResume {
			return []byte{0}, nil // the peer keeps the ticket that it has
		}
		ticket := rand.Text()[:16]
		session, err := tls.NewResumptionState(nil, state)
		sessions.Put(ticket, session)
		time.AfterFunc(ticketLifetime+time.Minute, func() { sessions.Put(ticket, nil) })
		return []byte(ticket), err
	}
	config.UnwrapSession = func(ticket []byte, _ tls.ConnectionState) (*tls.SessionState, error) {
		session, _ := sessions.Get(string(ticket))
		_, state, err := session.ResumptionState()
		return state, err
	}
}

// resumer makes a client end's handshakes.
type resumer struct {
	config *tls.Config
	ticket atomic.Pointer[tls.ClientSessionState]
}

// errNotResumed means that the server end has lost the ticket. The connection then lacks the post-quantum secret, and is of no use.
var errNotResumed = errors.New("the link server did not resume the session")

func (r *resumer) handshake(link net.Conn, mayResume bool) (*tls.Conn, error) {
	config, held := r.config.Clone(), ticketHolder{resumer: r}
	if mayResume {
		held.offered = r.ticket.Load()
	}
	if config.ClientSessionCache = held; held.offered != nil {
		config.CurvePreferences = []tls.CurveID{tls.X25519}
	}
	conn := tls.Client(link, config)
	err := conn.Handshake()
	if held.offered != nil && (err != nil || !conn.ConnectionState().DidResume) {
		r.ticket.CompareAndSwap(held.offered, nil)
		return nil, errNotResumed
	}
	return conn, err
}

// ticketHolder is the session cache of one handshake. It keeps only the ticket of a full one.
type ticketHolder struct {
	*resumer
	offered *tls.ClientSessionState
}

func (h ticketHolder) Get(string) (*tls.ClientSessionState, bool) { return h.offered, h.offered != nil }

func (h ticketHolder) Put(_ string, ticket *tls.ClientSessionState) {
	if h.offered == nil && ticket != nil {
		h.ticket.Store(ticket)
		time.AfterFunc(ticketLifetime, func() { h.ticket.CompareAndSwap(ticket, nil) })
	}
}
