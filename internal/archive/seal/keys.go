// Package seal encrypts files with age, so that a writer needs only public keys
// and can still check, byte for byte, a file whose content it has.
//
// A sealed file is an ordinary age file with one more stanza, which other age
// programs pass over:
//
//	-> pgcinch-content-v1 SIZE SALT
//	BODY
//
// SIZE is the length of the content before compression, in decimal, and SALT is
// 16 random bytes in hex. BODY is the file key under AES-256-GCM with a zero nonce.
// Its key is HKDF-SHA-256 of the content's SHA-256, with SALT, and with the
// stanza's type as the info. So the content is a key to its own file, and opens no other.
package seal

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
)

var (
	// ErrNoIdentity means that a file is encrypted and no private key was given.
	ErrNoIdentity = errors.New("it is encrypted")
	// ErrWrongIdentity means that none of the private keys opens a file.
	ErrWrongIdentity = errors.New("it is encrypted to another key")
	// ErrKeyLeftOut means that a file has a public key which the given ones lack.
	ErrKeyLeftOut = errors.New("it is encrypted to a public key that was not given")
)

// IsKeyError reports whether err is for want of the right private key, and so says nothing about the file.
func IsKeyError(err error) bool {
	return errors.Is(err, ErrNoIdentity) || errors.Is(err, ErrWrongIdentity)
}

// IsSealed reports whether head is the start of an age file.
func IsSealed(head []byte) bool { return bytes.HasPrefix(head, []byte("age-encryption.org/")) }

const maxKeyFileSize = 1 << 20

// Keys are the public keys to encrypt to, and the private keys to decrypt with.
// The zero value has none.
type Keys struct {
	recipients []age.Recipient
	identities []age.Identity
	// names are the recipients as text.
	names []string
}

// Load parses public keys, files of public keys and files of private keys.
func Load(recipients, recipientFiles, identityFiles []string) (Keys, error) {
	var k Keys
	for _, text := range recipients {
		if err := k.addRecipients(text); err != nil {
			return Keys{}, fmt.Errorf("recipient: %w", err)
		}
	}
	for _, path := range recipientFiles {
		if err := withKeyFile(path, k.addRecipients); err != nil {
			return Keys{}, err
		}
	}
	for _, path := range identityFiles {
		if err := withKeyFile(path, k.addIdentities); err != nil {
			return Keys{}, err
		}
	}
	return k, nil
}

const secretPrefix = "AGE-SECRET-KEY-"

func holdsSecret(text string) bool { return strings.Contains(strings.ToUpper(text), secretPrefix) }

func (k *Keys) addRecipients(text string) error {
	if holdsSecret(text) {
		return errors.New("this is a private key; give its public key, which `age-keygen -y` prints")
	}
	recipients, err := age.ParseRecipients(tidy(text))
	if err != nil {
		return fmt.Errorf("expected public keys of the form age1...: %w", err)
	}
	k.recipients = append(k.recipients, recipients...)
	for _, recipient := range recipients {
		k.names = append(k.names, fmt.Sprint(recipient))
	}
	return nil
}

func (k *Keys) addIdentities(text string) error {
	identities, err := age.ParseIdentities(tidy(text))
	if err != nil { // whose text might quote a key
		return errors.New("expected private keys as age-keygen writes them (" + secretPrefix + "...), with no passphrase")
	}
	k.identities = append(k.identities, identities...)
	return nil
}

func withKeyFile(path string, add func(text string) error) error {
	if holdsSecret(path) {
		return errors.New("a private key was given in place of a file's name; keep it in a file, and name that")
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("key file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFileSize+1))
	if len(text) > maxKeyFileSize {
		err = errors.New("it is larger than 1 MiB")
	}
	if err == nil {
		err = add(string(text))
	}
	if err != nil {
		return fmt.Errorf("key file %s: %w", path, err)
	}
	return nil
}

// tidy removes what editors and pasting add: a byte order mark, and space around lines.
func tidy(text string) io.Reader {
	var lines strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		lines.WriteString(strings.TrimSpace(line) + "\n")
	}
	return strings.NewReader(lines.String())
}

// Encrypts reports whether there is a public key.
func (k Keys) Encrypts() bool { return len(k.recipients) > 0 }

// Recipients returns a digest that tells one set of public keys from another, or nothing if there is none.
func (k Keys) Recipients() string {
	if !k.Encrypts() {
		return ""
	}
	digest := sha256.Sum256([]byte(strings.Join(slices.Compact(slices.Sorted(slices.Values(k.names))), "\n")))
	return hex.EncodeToString(digest[:16])
}

// Decrypts reports whether there is a private key.
func (k Keys) Decrypts() bool { return len(k.identities) > 0 }

// Encrypt starts a file that the recipients and the content open. Closing the
// writer ends the file, and does not close dst.
func (k Keys) Encrypt(dst io.Writer, content ContentKey) (io.WriteCloser, error) {
	return age.Encrypt(dst, append([]age.Recipient{alongside{k.recipients[0], content}}, k.recipients[1:]...)...)
}

// Decrypt opens a file with the private keys.
func (k Keys) Decrypt(src io.Reader) (io.Reader, error) {
	if !k.Decrypts() {
		return nil, ErrNoIdentity
	}
	return decrypt(src, ErrWrongIdentity, k.identities...)
}

func decrypt(src io.Reader, ifNoMatch error, identities ...age.Identity) (io.Reader, error) {
	plain, err := age.Decrypt(src, identities...)
	if noMatch := new(age.NoIdentityMatchError); errors.As(err, &noMatch) {
		return nil, ifNoMatch
	}
	return plain, err
}

// EncryptToSelf starts a file that only the private keys open. Closing the writer ends the file, and does not close dst.
func (k Keys) EncryptToSelf(dst io.Writer) (io.WriteCloser, error) {
	for _, identity := range k.identities {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			return age.Encrypt(dst, identity.Recipient())
		case *age.HybridIdentity:
			return age.Encrypt(dst, identity.Recipient())
		}
	}
	return nil, ErrNoIdentity
}

// CheckCovers returns ErrKeyLeftOut if a file has a reader whom the public keys would shut out. A file does not
// name its keys. So this counts them, and knows only those of which it has the private key; it needs one.
func (k Keys) CheckCovers(file io.Reader) error {
	header, err := age.ExtractHeader(file)
	if err != nil {
		return err
	}
	if _, err := age.DecryptHeader(header, k.identities...); err != nil {
		return ErrWrongIdentity
	}
	for _, identity := range k.identities {
		alone := Keys{recipients: k.recipients, identities: []age.Identity{identity}}
		if _, err := age.DecryptHeader(header, identity); err == nil && !alone.OpensOwnFiles() {
			return ErrKeyLeftOut
		}
	}
	if bytes.Count(header, []byte("\n-> X25519 "))+bytes.Count(header, []byte("\n-> mlkem768x25519 ")) > len(k.recipients) {
		return ErrKeyLeftOut
	}
	return nil
}

// OpensOwnFiles reports whether a private key belongs to one of the public keys.
func (k Keys) OpensOwnFiles() bool {
	var header bytes.Buffer
	_, err := age.Encrypt(&header, k.recipients...)
	if err == nil {
		_, err = k.Decrypt(&header)
	}
	return err == nil
}
