package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strconv"

	"filippo.io/age"
)

// stanzaType reaches disk.
const stanzaType = "pgcinch-content-v1"

var (
	// ErrOtherContent means that a file was sealed with other content.
	ErrOtherContent = errors.New("it was encrypted from other content")
	// ErrForeign means that another age program wrote the file, so only a private key opens it.
	ErrForeign = errors.New("another program encrypted it")
)

// ContentKey opens the files that were sealed with the same content.
type ContentKey struct {
	digest []byte
	size   int64
}

// KeyOf reads all of content.
func KeyOf(content io.Reader) (ContentKey, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, content)
	return ContentKey{digest: hash.Sum(nil), size: size}, err
}

// Decrypt opens a file, or returns ErrOtherContent or ErrForeign.
func (c ContentKey) Decrypt(src io.Reader) (io.Reader, error) {
	return decrypt(src, ErrForeign, stanzaReader(func(_ int64, salt, body []byte) ([]byte, error) {
		aead, err := c.cipher(salt)
		if err != nil {
			return nil, err
		}
		fileKey, err := aead.Open(nil, make([]byte, aead.NonceSize()), body, nil)
		if err != nil {
			return nil, ErrOtherContent
		}
		return fileKey, nil
	}))
}

// ContentSize returns the size that a file's header states. It needs no key, and so proves nothing.
func ContentSize(src io.Reader) (size int64, err error) {
	_, err = decrypt(src, ErrForeign, stanzaReader(func(stated int64, _, _ []byte) ([]byte, error) {
		size = stated
		return nil, age.ErrIncorrectIdentity
	}))
	if size > 0 {
		return size, nil
	}
	return 0, err
}

// cipher is used once for each salt, which makes a fixed nonce safe.
func (c ContentKey) cipher(salt []byte) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, c.digest, salt, stanzaType, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// stanzaReader is an age.Identity that is handed the fields of our stanza.
type stanzaReader func(size int64, salt, body []byte) (fileKey []byte, err error)

func (read stanzaReader) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, stanza := range stanzas {
		if stanza.Type != stanzaType || len(stanza.Args) != 2 {
			continue
		}
		size, sizeErr := strconv.ParseInt(stanza.Args[0], 10, 64)
		salt, saltErr := hex.DecodeString(stanza.Args[1])
		if sizeErr != nil || saltErr != nil {
			return nil, errors.New("its header is damaged")
		}
		return read(size, salt, stanza.Body)
	}
	return nil, age.ErrIncorrectIdentity
}

// alongside adds our stanza to a recipient's. As a recipient of its own it would
// need labels, which age wants equal for all, to go with post-quantum keys.
type alongside struct {
	age.Recipient
	content ContentKey
}

func (a alongside) WrapWithLabels(fileKey []byte) (stanzas []*age.Stanza, labels []string, err error) {
	if labelled, ok := a.Recipient.(age.RecipientWithLabels); ok {
		stanzas, labels, err = labelled.WrapWithLabels(fileKey)
	} else {
		stanzas, err = a.Wrap(fileKey)
	}
	if err != nil {
		return nil, nil, err
	}
	salt := make([]byte, 16)
	_, _ = rand.Read(salt) // never fails
	aead, err := a.content.cipher(salt)
	if err != nil {
		return nil, nil, err
	}
	return append(stanzas, &age.Stanza{
		Type: stanzaType,
		Args: []string{strconv.FormatInt(a.content.size, 10), hex.EncodeToString(salt)},
		Body: aead.Seal(nil, make([]byte, aead.NonceSize()), fileKey, nil),
	}), labels, nil
}
