// Package sockets holds what the servers and clients set up alike: certificates and sockets.
package sockets

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// readPEM decodes a file by its byte-order mark, and drops any later marks, which a
// bundle of joined files can have: Go would skip the block after one.
func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), err
}
