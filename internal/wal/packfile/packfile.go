// Package packfile is a pack as an archive stores it: the stream of package pack, encrypted or not, and a trailer.
//
//	body      the stream, or an age file of it
//	digests   16 bytes for each segment: the start of SHA-256("pgcinch-pack-v1", segment)
//	8 bytes   XXH64 of the body, big-endian
//	8 bytes   XXH64 of the trailer before it
//
// The trailer is never encrypted. With it, a host that has only public keys can tell that
// a pack is intact, and holds the very segment that a server offers again.
package packfile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// These reach disk.
const (
	digestSize   = 16
	checksumSize = 8
	// digestPrefix keeps a digest from being the key that opens an encrypted copy of its segment.
	digestPrefix = "pgcinch-pack-v1"
)

// Digest stands for the content of a segment.
type Digest [digestSize]byte

func newHash() hash.Hash {
	h := sha256.New()
	h.Write([]byte(digestPrefix))
	return h
}

// DigestOf reads all of a segment.
func DigestOf(segment io.Reader) (Digest, error) {
	h := newHash()
	_, err := io.Copy(h, segment)
	return Digest(h.Sum(nil)), err
}

// Trailer is what follows a pack's body.
type Trailer struct {
	Digests []Digest
	body    uint64
}

func trailerSize(p index.Pack) int64 { return int64(p.Segments()*digestSize + 2*checksumSize) }

func bodySize(p index.Pack, size int64) int64 { return max(size-trailerSize(p), 0) }

func (t Trailer) bytes() (b []byte) {
	for _, digest := range t.Digests {
		b = append(b, digest[:]...)
	}
	b = binary.BigEndian.AppendUint64(b, t.body)
	return binary.BigEndian.AppendUint64(b, xxhash.Sum64(b))
}

// readTrailer leaves it to the caller to notice a failure of src.
func readTrailer(src io.Reader, p index.Pack) (t Trailer, _ error) {
	stored := make([]byte, trailerSize(p))
	_, _ = io.ReadFull(src, stored) // what is cut short fails the comparison
	for digest := range slices.Chunk(stored[:len(stored)-2*checksumSize], digestSize) {
		t.Digests = append(t.Digests, Digest(digest))
	}
	if t.body = binary.BigEndian.Uint64(stored[len(stored)-2*checksumSize:]); !bytes.Equal(t.bytes(), stored) {
		return Trailer{}, errors.New("its end is damaged, or cut off")
	}
	return t, nil
}

// ReadTrailer reads the end of a stored pack. It needs no key.
func ReadTrailer(ctx context.Context, a *archive.Archive, p index.Pack) (Trailer, error) {
	info, err := a.Store.Stat(ctx, p.Object())
	if err != nil {
		return Trailer{}, err
	}
	src := &stream.WatchedReader{Src: &ranges{ctx: ctx, store: a.Store, object: p.Object(), offset: bodySize(p, info.Size), end: info.Size}}
	t, err := readTrailer(src, p)
	return t, blame(src, a, p, err)
}

// Write stores a pack's stream, encrypted if there are public keys, and returns the size of it all.
func Write(dst io.Writer, keys seal.Keys, coded *io.SectionReader, digests []Digest) (size int64, err error) {
	sum, count := xxhash.New(), new(counter)
	body := io.MultiWriter(dst, sum, count)
	if keys.Encrypts() {
		err = encrypt(body, keys, coded)
	} else {
		_, err = io.Copy(body, io.NewSectionReader(coded, 0, coded.Size()))
	}
	if err != nil {
		return 0, err
	}
	n, err := dst.Write(Trailer{digests, sum.Sum64()}.bytes())
	return int64(*count) + int64(n), err
}

func encrypt(dst io.Writer, keys seal.Keys, coded *io.SectionReader) error {
	key, err := seal.KeyOf(io.NewSectionReader(coded, 0, coded.Size()))
	if err != nil {
		return err
	}
	w, err := keys.Encrypt(dst, key)
	if err != nil {
		return err
	}
	if _, err := io.Copy(w, io.NewSectionReader(coded, 0, coded.Size())); err != nil {
		return err
	}
	return w.Close()
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// A Decrypter opens an age file.
type Decrypter func(io.Reader) (io.Reader, error)

// Stored is the bytes of a pack, in an archive or on their way there. They can be read once.
type Stored struct {
	Archive *archive.Archive // for messages
	Pack    index.Pack
	Size    int64
	Content io.Reader
}

// CheckSums makes sure that the bytes are those that were written. It needs no key.
func (s Stored) CheckSums() (Trailer, error) {
	return s.read(func(io.Reader) error { return nil })
}

// Check also decodes every segment, and compares it with its digest. It copies the pack's stream to plain.
func (s Stored) Check(decrypt Decrypter, plain io.Writer) (Trailer, error) {
	var decoded []Digest
	out := &stream.WatchedWriter{Dst: plain}
	t, err := s.read(func(body io.Reader) (err error) {
		if s.Pack.Sealed {
			if body, err = decrypt(body); err != nil {
				return err
			}
		}
		decoded, err = digestAll(io.TeeReader(body, out), s.Pack)
		return err
	})
	if err == nil && !slices.Equal(decoded, t.Digests) {
		err = s.Archive.Unusable(s.Pack.Object(), errors.New("it decodes to other segments than were packed"))
	}
	return t, cmp.Or(out.Err, err)
}

// read reports damage before the want of a key.
func (s Stored) read(useBody func(io.Reader) error) (Trailer, error) {
	src, sum := &stream.WatchedReader{Src: s.Content}, xxhash.New()
	body := io.TeeReader(io.LimitReader(src, bodySize(s.Pack, s.Size)), sum)
	useErr := useBody(body)
	_, _ = io.Copy(io.Discard, body) // src remembers a failure
	t, err := readTrailer(src, s.Pack)
	if err == nil && t.body != sum.Sum64() {
		err = errors.New("it does not match its checksum")
	}
	return t, blame(src, s.Archive, s.Pack, cmp.Or(err, useErr))
}

func digestAll(coded io.Reader, p index.Pack) (digests []Digest, _ error) {
	r := pack.NewReader(func() (io.Reader, error) { return coded, nil })
	defer r.Close()
	for e := range p.Entries() {
		h := newHash()
		if name, err := r.Next(h); err != nil {
			return nil, fmt.Errorf("at %s: %w", e.Name.Text, err)
		} else if name != e.Name.Text {
			return nil, fmt.Errorf("it holds %q in the place of %s", name, e.Name.Text)
		}
		digests = append(digests, Digest(h.Sum(nil)))
	}
	if _, err := r.Next(io.Discard); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, errors.New("it holds more segments than its name says"))
	}
	_, err := io.Copy(io.Discard, coded)
	return digests, err
}
