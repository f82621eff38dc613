package bundle

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
)

// Key encrypts pieces with AES-256-GCM, each under a random nonce that precedes it.
// A nil *Key leaves them as they are.
type Key [32]byte

// NewKey returns a random key.
func NewKey() *Key {
	k := new(Key)
	_, _ = rand.Read(k[:]) // never fails
	return k
}

func (k *Key) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(k[:])                // the length is right
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and so is the block
	return aead
}

// Seal returns the piece that holds content.
func (k *Key) Seal(content []byte) []byte {
	if k == nil {
		return content
	}
	return k.cipher().Seal(nil, nil, content, nil)
}

// Open undoes Seal.
func (k *Key) Open(piece []byte) ([]byte, error) {
	if k == nil {
		return piece, nil
	}
	return k.cipher().Open(nil, nil, piece, nil)
}

var (
	packer = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true)) // the options are valid
		return e
	})
	unpacker = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(2), zstd.WithDecoderMaxMemory(manifest.MaxPiece))
		return d
	})
)

// Pack is Seal for a part of a manifest, which it first compresses. It makes sure that Unpack gives that back.
func (k *Key) Pack(content []byte) ([]byte, error) {
	piece := k.Seal(packer().EncodeAll(content, nil))
	if back, err := k.Unpack(piece); err != nil || !bytes.Equal(back, content) {
		return nil, errors.Join(errors.New("a part of the manifest does not decode to what it was"), err)
	}
	return piece, nil
}

// Unpack undoes Pack.
func (k *Key) Unpack(piece []byte) ([]byte, error) {
	packed, err := k.Open(piece)
	if err != nil {
		return nil, err
	}
	return unpacker().DecodeAll(packed, nil)
}
