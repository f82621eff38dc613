package archive

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/general"
)

const sealedSuffix = ".age"

// Form is how a file is stored. The end of its object's name tells.
type Form struct {
	Codec  Codec
	Sealed bool // encrypted
}

// Suffix returns what follows the file's own name.
func (f Form) Suffix() string {
	if f.Sealed {
		return string(f.Codec.format()) + sealedSuffix
	}
	return string(f.Codec.format())
}

func (f Form) String() string {
	if f.Sealed {
		return string(f.Codec) + "+age"
	}
	return string(f.Codec)
}

// Forms yields every form that can be read.
func Forms() iter.Seq[Form] {
	return func(yield func(Form) bool) {
		for _, known := range codecs {
			if !yield(Form{known.codec, false}) || !yield(Form{known.codec, true}) {
				return
			}
		}
	}
}

// CutForm takes the suffixes, in either letter case, off an object's name.
func CutForm(object string) (stem string, f Form) {
	stem, f.Sealed = cutSuffixFold(object, sealedSuffix)
	for _, known := range codecs {
		if stem, ok := cutSuffixFold(stem, string(known.suffix)); ok {
			return stem, Form{known.codec, f.Sealed}
		}
	}
	return stem, f // not reached, since None has no suffix
}

func cutSuffixFold(text, suffix string) (string, bool) {
	if at := len(text) - len(suffix); at >= 0 && strings.EqualFold(text[at:], suffix) {
		return text[:at], true
	}
	return text, false
}

// Codec is a way to compress files.
type Codec string

// The codecs. The last three are only read.
const (
	Cinch  Codec = "cinch"
	Zstd   Codec = "zstd"
	LZ4    Codec = "lz4"
	Gzip   Codec = "gzip"
	None   Codec = "none"
	xz     Codec = "xz"
	bzip2  Codec = "bzip2"
	snappy Codec = "snappy"
)

// codecs is in the order in which a fetch prefers them.
var codecs = [...]struct {
	codec  Codec
	suffix general.FileFormat
}{
	{Cinch, stream.Suffix},
	{Zstd, general.FileZstd},
	{LZ4, general.FileLZ4},
	{Gzip, general.FileGzip},
	{xz, general.FileXZ},
	{bzip2, general.FileBzip2},
	{snappy, general.FileSnappy},
	{None, general.FilePlain},
}

// ParseCodec returns a codec that can be written.
func ParseCodec(name string) (Codec, error) {
	switch c := Codec(name); c {
	case Cinch, Zstd, LZ4, Gzip, None:
		return c, nil
	}
	return "", fmt.Errorf("unknown codec %q: use cinch, zstd, lz4, gzip or none", name)
}

// Rank is lower for a codec that a fetch prefers.
func (c Codec) Rank() (i int) {
	for codecs[i].codec != c {
		i++
	}
	return i
}

func (c Codec) format() general.FileFormat { return codecs[c.Rank()].suffix }

func (c Codec) encode(coder *stream.Coder, dst io.Writer, src io.Reader) error {
	if c == Cinch {
		return coder.Compress(dst, src)
	}
	return stream.CompressAs(c.format(), dst, src)
}

func (c Codec) decode(coder *stream.Coder, dst io.Writer, src io.Reader) error {
	if c == None { // `gzip < %p > /archive/%f` leaves no suffix
		c, src = Sniff(src)
	}
	if c == Cinch {
		return coder.Decompress(dst, src)
	}
	r := c.format().NewReader(src)
	defer r.Close()
	_, err := io.CopyBuffer(dst, struct{ io.Reader }{r}, make([]byte, 256<<10))
	return err
}

// Sniff tells a codec by its magic number, with which no file of PostgreSQL's
// begins. It returns a reader that still yields all of src.
func Sniff(src io.Reader) (Codec, io.Reader) {
	whole := bufio.NewReader(src)
	head, _ := whole.Peek(16) // a lasting error comes again
	format := stream.FormatOf(head)
	for _, known := range codecs {
		if known.suffix == format {
			return known.codec, whole
		}
	}
	return None, whole
}
