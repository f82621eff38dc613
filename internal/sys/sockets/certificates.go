// Package sockets holds what the servers and clients set up alike: certificates and sockets.
package sockets

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// ReadRoots reads the certificates of a PEM file.
func ReadRoots(path string) (*x509.CertPool, error) {
	text, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM format", path)
	}
	return roots, nil
}

// ReadKeyPair reads a certificate and its key.
func ReadKeyPair(certificatePath, keyPath string) (tls.Certificate, error) {
	certificate, certificateErr := readPEM(certificatePath)
	key, keyErr := readPEM(keyPath)
	if err := cmp.Or(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// readPEM drops byte order marks, after which Go would pass over a block. A bundle
// that was made by joining files can have several.
func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if bytes.Contains(text, []byte("B\x00E\x00G\x00I\x00N")) {
		return nil, fmt.Errorf("%s is saved as UTF-16, where UTF-8 is needed", path)
	}
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), err
}
