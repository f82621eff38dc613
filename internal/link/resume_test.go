package link

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// handshake opens a link, and returns its state and its bytes.
func (p *pair) handshake() (tls.ConnectionState, int64) {
	p.t.Helper()
	s := p.client.newSession(p.t.Context())
	defer s.cancel(nil)
	link, _, err := p.client.current.Load().greet(s, hello{Describe: true}, startup)
	pgtest.Must(p.t, err)
	return link.(*tls.Conn).ConnectionState(), s.wire.own.Load()
}

func TestOnlyAPostQuantumHandshakeIsResumed(t *testing.T) {
	p := newPair(t, nil)
	for range 2 {
		if state, _ := p.handshake(); state.DidResume || state.CurveID != tls.X25519MLKEM768 {
			t.Errorf("a full handshake used %v", state.CurveID)
		}
		for range 2 {
			if state, size := p.handshake(); !state.DidResume || state.CurveID != tls.X25519 || size > 1000 {
				t.Errorf("a repeat took %d bytes with %v", size, state.CurveID)
			}
		}
		pgtest.Must(t, p.server.Reload(p.server.current.Load().options)) // which forgets the tickets
	}
	if strings.Contains(p.log.String(), "failed") {
		t.Errorf("a lost ticket was logged: %s", p.log)
	}
}

func TestAReloadKeepsConnectionsAndEndsTheTicketsOfARemovedKey(t *testing.T) {
	p, fresh := newPair(t, nil), keysOf(t, NewKey())
	app, database := p.connect()
	near, far := p.client.current.Load().options, p.server.current.Load().options
	near.Keys, far.Keys = fresh, fresh
	pgtest.Must(t, p.server.Reload(far))
	p.begin().expectFatal("different key")
	pgtest.Must(t, p.client.Reload(near))
	p.connect()
	pass(app, database, message('Q', "commit"))
}
