package sockets

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func newPair(t *testing.T, name string) (certificate, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	pgtest.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	pgtest.Must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	pgtest.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
}

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	pgtest.WriteFile(t, path, []byte(text))
	return path
}

func TestFilesFromWindowsReadLikeCleanOnes(t *testing.T) {
	first, key := newPair(t, "first")
	second, _ := newPair(t, "second")
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }

	want := x509.NewCertPool()
	want.AppendCertsFromPEM([]byte(first + second))
	if got, err := ReadRoots(save(t, windows(first)+windows(second))); err != nil || !got.Equal(want) {
		t.Errorf("the roots differ from those of clean files: %v", err)
	}
	utf16 := "\xFF\xFE" + strings.Join(strings.Split(first, ""), "\x00") + "\x00"
	if pair, err := ReadKeyPair(save(t, utf16), save(t, windows(key))); err != nil || pair.Leaf.Subject.CommonName != "first" {
		t.Errorf("got %+v, %v", pair.Leaf, err)
	}
}

func TestAnUnfitFileIsNamedWithTheCause(t *testing.T) {
	_, key := newPair(t, "first")
	for path, cause := range map[string]string{save(t, key): "no certificate", "missing.pem": "no such file"} {
		if _, err := ReadRoots(path); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %s and %q", err, path, cause)
		}
	}
}
