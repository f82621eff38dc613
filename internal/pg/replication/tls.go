package replication

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
)

func tlsVersion(name string) uint16 {
	return map[string]uint16{
		"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	}[strings.ToLower(name)]
}

// sslMode returns the mode in force.
func (s settings) sslMode() (string, error) {
	mode := s["sslmode"]
	switch {
	case s["sslrootcert"] == "system": // anyone can get a certificate from one of those, for a name of their own
		return "verify-full", nil
	case s["sslnegotiation"] != "direct":
		return cmp.Or(mode, "prefer"), nil
	case mode == "disable", mode == "allow":
		return "", fmt.Errorf("sslnegotiation=direct cannot go with sslmode=%s; use require or stronger", mode)
	case mode == "", mode == "prefer":
		return "require", nil
	}
	return mode, nil
}

// clientCertificate returns the paths of the certificate and its key, or nothing.
func (s settings) clientCertificate() (certificate, key string, err error) {
	if certificate = s.file("sslcert", ".postgresql/postgresql.crt"); certificate == "" || s["sslcertmode"] == "disable" {
		return "", "", nil
	}
	key = cmp.Or(s["sslkey"], inHome(".postgresql/postgresql.key"))
	if content, _ := os.ReadFile(key); bytes.Contains(content, []byte("BEGIN ENCRYPTED PRIVATE KEY")) { // the driver reports other faults
		return "", "", fmt.Errorf("sslpassword is not supported for a PKCS #8 key such as %s; convert it with `openssl pkey -traditional -aes256`", key)
	}
	return certificate, key, nil
}

// secure makes config check a server as libpq does. Go's own check knows
// no revocation lists, and refuses a certificate that has only a common name.
func (s settings) secure(config *tls.Config, mode, host string) error {
	config.MinVersion = cmp.Or(tlsVersion(s["ssl_min_protocol_version"]), tls.VersionTLS12)
	config.MaxVersion = tlsVersion(s["ssl_max_protocol_version"])
	if config.MaxVersion != 0 && config.MaxVersion < config.MinVersion {
		return errors.New("ssl_max_protocol_version is below ssl_min_protocol_version, which is TLSv1.2 unless set")
	}
	rootFile := s.file("sslrootcert", ".postgresql/root.crt")
	if rootFile == "" && mode != "verify-full" {
		if mode == "verify-ca" || s["sslcrl"] != "" || s["sslcrldir"] != "" {
			return errors.New("sslmode=verify-ca, sslcrl and sslcrldir need a root certificate; name it with sslrootcert, or put it in ~/.postgresql/root.crt")
		}
		return nil
	}
	revocations, err := s.readRevocations()
	if err != nil {
		return err
	}
	var trusted []*x509.Certificate // none stands for the system's
	if rootFile != "" && rootFile != "system" {
		if trusted, err = readCertificates(rootFile); err != nil {
			return fmt.Errorf("sslrootcert: %w", err)
		}
	}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := verifyChain(state.PeerCertificates, trusted, revocations); err != nil || mode != "verify-full" {
			return err
		}
		return verifyName(state.PeerCertificates[0], host)
	}
	return nil
}

// pemBlocks returns the content of a file's blocks of one type.
func pemBlocks(content []byte, blockType string) (blocks [][]byte) {
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == blockType {
			blocks = append(blocks, block.Bytes)
		}
	}
	return blocks
}

func readCertificates(path string) (certificates []*x509.Certificate, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for _, block := range pemBlocks(content, "CERTIFICATE") {
		if certificate, err := x509.ParseCertificate(block); err == nil { // a bundle may have some that Go cannot use
			certificates = append(certificates, certificate)
		}
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return certificates, nil
}

func verifyChain(sent, trusted []*x509.Certificate, revocations revocationLists) error {
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool()}
	if trusted != nil {
		options.Roots = x509.NewCertPool()
	}
	for _, certificate := range trusted {
		// An intermediate can be revoked too, so with lists the chain must reach a root.
		if revocations == nil || bytes.Equal(certificate.RawSubject, certificate.RawIssuer) {
			options.Roots.AddCert(certificate)
		} else {
			options.Intermediates.AddCert(certificate)
		}
	}
	for _, certificate := range sent[1:] {
		options.Intermediates.AddCert(certificate)
	}
	chains, err := sent[0].Verify(options)
	if err != nil || revocations == nil {
		return err
	}
	for _, chain := range chains {
		if err = revocations.check(chain); err == nil {
			break
		}
	}
	return err
}

// verifyName looks at the common name only when there is no alternative name of the host's kind.
func verifyName(certificate *x509.Certificate, host string) error {
	address, names := net.ParseIP(host), slices.Clone(certificate.DNSNames)
	if address == nil && len(names) == 0 || address != nil && len(certificate.IPAddresses) == 0 {
		for _, attribute := range certificate.Subject.Names {
			if name, ok := attribute.Value.(string); ok && attribute.Type.Equal(asn1.ObjectIdentifier{2, 5, 4, 3}) {
				names = append(names, name) // the first, where Subject.CommonName is the last
				break
			}
		}
	}
	_, domain, _ := strings.Cut(host, ".")
	for _, name := range names {
		if strings.EqualFold(name, host) || domain != "" && strings.EqualFold(name, "*."+domain) {
			return nil
		}
	}
	for _, other := range certificate.IPAddresses {
		if other.Equal(address) {
			return nil
		}
		names = append(names, other.String())
	}
	return fmt.Errorf("the server's certificate is for %q, not for %q; connect by one of its names, with hostaddr if need be", names, host)
}
