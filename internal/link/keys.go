package link

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	keyPrefix  = "pgcinch-link-key-"
	keySize    = 32
	maxKeyFile = 64 << 10

	clientRole = "pgcinch link client"
	serverRole = "pgcinch link server"
)

// NewKey returns the line of a key file.
func NewKey() string {
	secret := make([]byte, keySize)
	_, _ = rand.Read(secret) // never fails
	return keyPrefix + hex.EncodeToString(secret)
}

// Keys are the secrets that the two ends share. An end proves that it has the
// first of its own, and accepts a proof of any, so that keys can be replaced one end at a time.
type Keys struct{ secrets [][]byte }

// ReadKeys reads a file with a key on each line. Empty lines, and those that start with #, are skipped.
func ReadKeys(path string) (*Keys, error) {
	const remedy = "make one with `pgcinch link keygen > FILE`, and copy it to both ends"
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file: %w; %s", err, remedy)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxKeyFile+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file: %w", err)
	}
	keys, err := parseKeys(content)
	if err != nil {
		return nil, fmt.Errorf("%s is not a key file: %w; %s", path, err, remedy)
	}
	return keys, nil
}

func parseKeys(content []byte) (*Keys, error) {
	if len(content) > maxKeyFile {
		return nil, fmt.Errorf("it has more than %d bytes", maxKeyFile)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	if err != nil {
		return nil, err
	}
	keys := new(Keys)
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		digits, marked := strings.CutPrefix(line, keyPrefix)
		secret, err := hex.DecodeString(digits)
		if !marked || err != nil || len(secret) != keySize {
			return nil, fmt.Errorf("line %d is not %s and %d hex digits", i+1, keyPrefix, 2*keySize)
		}
		keys.secrets = append(keys.secrets, secret)
	}
	if len(keys.secrets) == 0 {
		return nil, errors.New("it holds no key")
	}
	return keys, nil
}

// identity returns the signing key of a role. Roles have different keys, so that no end can be its own peer.
func identity(secret []byte, role string) (ed25519.PrivateKey, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, role, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

var errWrongKey = errors.New("the other end has a different key; give both ends the same key file")

func (k *Keys) tlsConfig(ownRole, peerRole string) (*tls.Config, error) {
	own, err := identity(k.secrets[0], ownRole)
	if err != nil {
		return nil, err
	}
	blank := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)} // an expired one cannot resume
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, own.Public(), own)
	if err != nil {
		return nil, err
	}
	peers := make([]ed25519.PrivateKey, len(k.secrets))
	for i, secret := range k.secrets {
		if peers[i], err = identity(secret, peerRole); err != nil {
			return nil, err
		}
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: own}},
		// A certificate only carries its key. The handshake proves that the peer holds that key, and this checks that it is ours.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			shown, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
			if !slices.ContainsFunc(peers, func(peer ed25519.PrivateKey) bool { return shown.Equal(peer.Public()) }) {
				return errWrongKey
			}
			return nil
		},
	}, nil
}
