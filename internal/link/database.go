package link

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/sockets"
)

// Upstream says how the server end reaches the database.
type Upstream struct {
	Address Address
	// Source is the address to connect from, so that pg_hba.conf can have rules for the link alone.
	Source net.IP
	// SSLMode and RootCertificates mean what libpq's sslmode and sslrootcert do.
	SSLMode, RootCertificates string
	// Certificate is shown to a database that asks for one.
	Certificate *tls.Certificate
}

// encryption is what one attempt to connect does about TLS.
type encryption uint8

const (
	plaintext encryption = iota
	ifOffered
	required
)

type database struct {
	Upstream
	attempts []encryption // the second is made if the first is turned away
	tls      *tls.Config
}

func newDatabase(u Upstream) (*database, error) {
	d := &database{Upstream: u, tls: &tls.Config{ServerName: u.Address.host, NextProtos: []string{alpnName}, InsecureSkipVerify: true}}
	if u.Certificate != nil {
		d.tls.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return u.Certificate, nil }
	}
	verifies := u.RootCertificates != ""
	switch cmp.Or(u.SSLMode, "prefer") {
	case "disable":
		d.attempts = []encryption{plaintext}
	case "allow":
		d.attempts = []encryption{plaintext, ifOffered}
	case "prefer":
		d.attempts = []encryption{ifOffered, plaintext}
	case "require":
		d.attempts = []encryption{required}
	case "verify-ca", "verify-full":
		d.attempts, verifies = []encryption{required}, true
	default:
		return nil, fmt.Errorf("unknown sslmode %q: use disable, allow, prefer, require, verify-ca or verify-full", u.SSLMode)
	}
	if u.Address.network == "unix" {
		d.attempts = []encryption{plaintext} // PostgreSQL has no TLS there
	} else if verifies {
		return d, d.verifyCertificates()
	}
	return d, nil
}

// The reasons for which NewServer refuses its options for verifying the database.
var (
	ErrRootCertificates = errors.New("cannot read the root certificates")
	ErrSystemRoots      = errors.New("the system's root certificates vouch for anybody's name")
)

func (d *database) verifyCertificates() (err error) {
	var roots *x509.CertPool // nil stands for the system's
	if d.RootCertificates != "system" {
		home, _ := os.UserHomeDir() // without one, the default path is not found
		if roots, err = sockets.ReadRoots(cmp.Or(d.RootCertificates, filepath.Join(home, ".postgresql/root.crt"))); err != nil {
			return fmt.Errorf("%w: %w", ErrRootCertificates, err)
		}
	} else if d.SSLMode != "verify-full" {
		return ErrSystemRoots
	}
	d.tls.VerifyConnection = func(state tls.ConnectionState) error {
		leaf, options := state.PeerCertificates[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, intermediate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		if _, err := leaf.Verify(options); err != nil || d.SSLMode != "verify-full" {
			return err
		}
		// libpq still accepts a certificate that has only a common name, as PostgreSQL's manual makes them.
		if len(leaf.DNSNames)+len(leaf.IPAddresses) == 0 {
			leaf = &x509.Certificate{DNSNames: []string{leaf.Subject.CommonName}, IPAddresses: []net.IP{net.ParseIP(leaf.Subject.CommonName)}}
		}
		return leaf.VerifyHostname(d.Address.host)
	}
	return nil
}

// errTLS is in the error of an attempt that reached the database.
var errTLS = errors.New("TLS with the database failed")

// send opens a connection with p.
func (d *database) send(s *session, p packet, how encryption) (*endpoint, error) {
	conn, err := d.Address.dial(s.ctx, d.Source)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the database: %w; check that it runs, and the link server's --upstream", err)
	}
	s.own(conn)
	peer := s.newEndpoint(conn)
	if how != plaintext {
		if err := d.secure(peer, how); err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("%w: %w; check the link server's --upstream-sslmode and --upstream-sslrootcert", errTLS, err)
		}
	}
	if _, err := peer.Write(p); err != nil {
		return nil, fmt.Errorf("cannot write to the database: %w", err)
	}
	return peer, nil
}

func (d *database) secure(peer *endpoint, how encryption) error {
	if _, err := peer.Write(be.AppendUint32([]byte{0, 0, 0, 8}, sslRequest)); err != nil {
		return err
	}
	var answer [1]byte // and no more, so that no plaintext can wait behind it
	switch _, err := io.ReadFull(peer, answer[:]); {
	case err != nil:
		return err
	case answer[0] == 'S':
		return peer.secure(tls.Client(peer.socket, d.tls))
	case answer[0] == 'N' && how == ifOffered:
		return nil
	}
	return errors.New("it does not offer TLS")
}

// start sends a startup packet, and returns the connection with the database's answer.
func (d *database) start(s *session, startup packet) (peer *endpoint, g greeting, err error) {
	for i, how := range d.attempts {
		again := i+1 < len(d.attempts)
		if peer, err = d.send(s, startup, how); errors.Is(err, errTLS) && again {
			continue
		} else if err != nil {
			return nil, g, err
		}
		g = readGreeting(peer)
		if _, secured := peer.tlsState(); !again || !g.rejects() || how == ifOffered && !secured {
			break
		}
		_ = peer.socket.Close()
	}
	return peer, g, nil
}

// cancel returns once the database has acted on the request, which it shows by closing.
func (d *database) cancel(s *session, request packet) error {
	peer, err := d.send(s, request, d.attempts[0])
	if errors.Is(err, errTLS) && slices.Contains(d.attempts, plaintext) {
		peer, err = d.send(s, request, plaintext)
	}
	if err == nil {
		_, _ = io.Copy(io.Discard, peer)
	}
	return err
}

// wasShown reports whether the endpoint's peer has the certificate with this SHA-256.
func (e *endpoint) wasShown(digest []byte) bool {
	state, secured := e.tlsState()
	if !secured {
		return false
	}
	own := sha256.Sum256(state.PeerCertificates[0].Raw)
	return bytes.Equal(own[:], digest)
}
