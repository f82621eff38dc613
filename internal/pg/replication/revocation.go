package replication

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// revocationLists uses the older half of crypto/x509, because the newer
// refuses the version 1 lists that `openssl ca -gencrl` writes by default.
type revocationLists []*pkix.CertificateList

// readRevocations returns nil if no list is asked for. Unlike libpq, it does not pass over one that it cannot read.
func (s settings) readRevocations() (lists revocationLists, err error) {
	var paths []string
	if dir := s["sslcrldir"]; dir != "" {
		files, err := os.ReadDir(dir)
		if err != nil {
			return nil, fmt.Errorf("sslcrldir: %w", err)
		}
		for _, file := range files {
			if hashed, _ := filepath.Match("????????.r[0-9]*", file.Name()); hashed {
				paths = append(paths, filepath.Join(dir, file.Name()))
			}
		}
		if paths == nil && s["sslcrl"] == "" {
			return nil, fmt.Errorf("sslcrldir: %s has no revocation list under a hashed name; run `openssl rehash` on it", dir)
		}
	}
	if path := s.file("sslcrl", ".postgresql/root.crl"); s["sslcrl"] != "" || path != "" && s["sslcrldir"] == "" {
		paths = append(paths, path)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("sslcrl: %w", err)
		}
		blocks := pemBlocks(content, "X509 CRL")
		if blocks == nil {
			return nil, fmt.Errorf("sslcrl: %s holds no revocation list in PEM form", path)
		}
		for _, block := range blocks {
			list, err := x509.ParseDERCRL(block) //nolint:staticcheck // see revocationLists
			if err != nil {
				return nil, fmt.Errorf("sslcrl: %s: %w", path, err)
			}
			lists = append(lists, list)
		}
	}
	return lists, nil
}

// check wants a current list from each issuer in the chain, as libpq does.
func (lists revocationLists) check(chain []*x509.Certificate) error {
	now := time.Now()
	for i, certificate := range chain {
		issuer, covered := chain[min(i+1, len(chain)-1)], false
		for _, list := range lists {
			content := list.TBSCertList
			if now.Before(content.ThisUpdate) || !content.NextUpdate.IsZero() && now.After(content.NextUpdate) ||
				issuer.CheckCRLSignature(list) != nil { //nolint:staticcheck // see revocationLists
				continue
			}
			covered = true
			for _, revoked := range content.RevokedCertificates {
				if revoked.SerialNumber.Cmp(certificate.SerialNumber) == 0 {
					return fmt.Errorf("the certificate of %q has been revoked", certificate.Subject)
				}
			}
		}
		if !covered {
			return fmt.Errorf("there is no current revocation list from %q; renew it, or add it to sslcrl", issuer.Subject)
		}
	}
	return nil
}
