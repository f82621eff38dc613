package archive

import (
	"bufio"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/general"
)

// Codec is a form in which files are stored.
type Codec string

// The codecs. The last two are only read.
const (
	Cinch Codec = "cinch"
	Zstd  Codec = "zstd"
	LZ4   Codec = "lz4"
	Gzip  Codec = "gzip"
	None  Codec = "none"
	xz    Codec = "xz"
	bzip2 Codec = "bzip2"
)

// forms is in the order in which a fetch prefers them.
var forms = [...]struct {
	codec  Codec
	suffix general.FileFormat
}{
	{Cinch, stream.Suffix},
	{Zstd, general.FileZstd},
	{LZ4, general.FileLZ4},
	{Gzip, general.FileGzip},
	{xz, general.FileXZ},
	{bzip2, general.FileBzip2},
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

// rank is the codec's place in forms.
func (c Codec) rank() (i int) {
	for forms[i].codec != c {
		i++
	}
	return i
}

func (c Codec) format() general.FileFormat { return forms[c.rank()].suffix }

func (c Codec) encode(coder *stream.Coder, dst io.Writer, src io.Reader) error {
	if c == Cinch {
		return coder.Compress(dst, src)
	}
	return stream.CompressAs(c.format(), dst, src)
}

func (c Codec) decode(coder *stream.Coder, dst io.Writer, src io.Reader) error {
	if c == None { // `gzip < %p > /archive/%f` leaves no suffix
		c, src = sniff(src)
	}
	if c == Cinch {
		return coder.Decompress(dst, src)
	}
	r := c.format().NewReader(src)
	defer r.Close()
	_, err := io.CopyBuffer(dst, struct{ io.Reader }{r}, make([]byte, 256<<10))
	return err
}

// sniff tells a codec by its magic number, with which no file of PostgreSQL's
// begins. It returns a reader that still yields all of src.
func sniff(src io.Reader) (Codec, io.Reader) {
	whole := bufio.NewReader(src)
	head, _ := whole.Peek(8) // a lasting error comes again
	format := stream.FormatOf(head)
	for _, form := range forms {
		if form.suffix == format {
			return form.codec, whole
		}
	}
	return None, whole
}
