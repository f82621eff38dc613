package manifest

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"path"
	"strings"
)

var errMalformed = errors.New("the manifest is malformed")

// reader undoes writer. After its first error it is empty, and gives zeros.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) {
	r.rest, r.err = nil, cmp.Or(r.err, err)
}

func (r *reader) more() bool { return len(r.rest) > 0 }

func (r *reader) number(limit uint64) uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > limit {
		r.fail(errMalformed)
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) uint32() uint32 { return uint32(r.number(math.MaxUint32)) }

func (r *reader) bytes(size int) []byte {
	if size > len(r.rest) {
		r.fail(errMalformed)
		return nil
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *reader) text() string { return string(r.bytes(int(r.number(MaxPiece)))) }

func (r *reader) hash() (h Hash) {
	copy(h[:], r.bytes(len(h)))
	return h
}

func (r *reader) optionalRef() (ref Ref) {
	if ref.Length = uint32(r.number(MaxPiece)); ref.Length > 0 {
		ref.Run, ref.Number, ref.Offset = ID(r.number(math.MaxUint64)), r.uint32(), r.uint32()
	}
	return ref
}

func (r *reader) ref() Ref {
	ref := r.optionalRef()
	if ref.Length == 0 {
		r.fail(errMalformed)
	}
	return ref
}

func (r *reader) part() Part { return Part{r.ref(), r.hash()} }

func (r *reader) chunk() Chunk {
	c := Chunk{Hash: r.hash(), Links: make([]Link, r.number(MaxLinks))}
	if len(c.Links) == 0 {
		r.fail(errMalformed)
	}
	for i := range c.Links {
		c.Links[i] = Link{r.ref(), r.uint32()}
	}
	c.PageHashes = r.optionalRef()
	return c
}

func (r *reader) chunks(count int) (chunks []Chunk) {
	for len(chunks) < count && r.err == nil {
		chunks = append(chunks, r.chunk())
	}
	return chunks
}

// DecodeMap decodes the chunks of a long file.
func DecodeMap(encoded []byte, f *File) ([]Chunk, error) {
	r := reader{rest: encoded}
	chunks := r.chunks(f.ChunkCount())
	if r.more() {
		r.fail(errMalformed)
	}
	return chunks, r.err
}

// DecodeFiles appends a part of the table to the files of the parts before it. Each file passes its Check.
func DecodeFiles(files []*File, encoded []byte) ([]*File, error) {
	r := reader{rest: encoded}
	for r.more() {
		f := &File{Path: r.text(), Kind: Kind(r.number(math.MaxUint8)), Size: int64(r.number(math.MaxInt64))}
		switch err := f.Check(); {
		case err != nil:
			r.fail(err)
		case len(files) > 0 && files[len(files)-1].Path >= f.Path:
			r.fail(fmt.Errorf("%q is listed twice, or out of order", f.Path))
		case f.HasMap():
			f.Map = r.part()
		default:
			f.Chunks = r.chunks(f.ChunkCount())
		}
		files = append(files, f)
	}
	return files, r.err
}

// DecodeRoot undoes Encode.
func DecodeRoot(encoded []byte) (*Root, error) {
	r := reader{rest: encoded}
	root := &Root{Label: r.text(), Control: r.text(), DataDir: r.text(), GroupAccess: r.number(1) == 1}
	for count := r.uint32(); count > 0 && r.err == nil; count-- {
		t := Tablespace{r.uint32(), r.text()}
		if !path.IsAbs(t.Location) || strings.Contains(t.Location, "\x00") {
			r.fail(fmt.Errorf("the tablespace %d has no absolute location", t.OID))
		}
		root.Tablespaces = append(root.Tablespaces, t)
	}
	if root.Table = r.part(); r.more() {
		r.fail(errMalformed)
	}
	return root, r.err
}

// DecodeTable undoes EncodeTable.
func DecodeTable(encoded []byte) (parts []Part, _ error) {
	r := reader{rest: encoded}
	for r.more() {
		parts = append(parts, r.part())
	}
	return parts, r.err
}

// DecodeProgress decodes the list at the end of a bundle.
func DecodeProgress(encoded []byte) (list []Progress, _ error) {
	r := reader{rest: encoded}
	for r.more() {
		list = append(list, Progress{r.text(), r.uint32(), r.chunk()})
	}
	return list, r.err
}
