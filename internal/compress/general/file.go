package general

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
)

// FileFormat is the format of a whole file, as the usual programs write it. Its
// value is the file name's suffix, in lower case.
type FileFormat string

// The formats. FilePlain is not compressed.
const (
	FilePlain FileFormat = ""
	FileGzip  FileFormat = ".gz"
	FileBzip2 FileFormat = ".bz2"
	FileZstd  FileFormat = ".zst"
	FileLZ4   FileFormat = ".lz4"
	FileXZ    FileFormat = ".xz"
	// FileSnappy is snappy's framing format, which Barman writes. It has no end
	// mark, so a file that is cut exactly between two chunks reads as a shorter one.
	FileSnappy FileFormat = ".snappy"
)

// FileFormatOf returns the format that a name's suffix stands for, in either
// letter case. Any other name is FilePlain.
func FileFormatOf(name string) FileFormat {
	switch f := FileFormat(strings.ToLower(filepath.Ext(name))); f {
	case FileGzip, FileBzip2, FileZstd, FileLZ4, FileXZ, FileSnappy:
		return f
	}
	return FilePlain
}

// SniffFileFormat returns the format whose magic number starts a file, or
// FilePlain. It needs the file's first six bytes.
func SniffFileFormat(head []byte) FileFormat {
	for format, magic := range map[FileFormat]string{
		FileGzip: "\x1F\x8B\x08", FileBzip2: "BZh", FileZstd: zstdMagic, FileLZ4: "\x04\x22\x4D\x18", FileXZ: "\xFD7zXZ",
		FileSnappy: "\xFF\x06\x00\x00sN",
	} {
		if strings.HasPrefix(string(head), magic) {
			return format
		}
	}
	return FilePlain
}

// NewReader decompresses all the streams of a file. It returns io.EOF only if
// the file is whole: an empty file, a cut one and one with other data after its
// last stream are errors. What it returned before an error may be wrong.
//
// A file that needs more than 128 MiB of history is refused. Close frees the
// decoder, and does not close src.
func (f FileFormat) NewReader(src io.Reader) io.ReadCloser {
	if f == FilePlain {
		return io.NopCloser(src)
	}
	return &fileReader{format: f, src: bufio.NewReaderSize(src, 64<<10)}
}

// NewWriter writes one checksummed stream at the usual program's default level.
// Close ends the stream, and does not close dst. Bzip2, xz and snappy cannot be written.
func (f FileFormat) NewWriter(dst io.Writer) (io.WriteCloser, error) {
	switch f {
	case FilePlain:
		return plainFileWriter{dst}, nil
	case FileGzip:
		return gzip.NewWriterLevel(dst, 6)
	case FileZstd:
		return NewZstdWriter(dst), nil
	case FileLZ4:
		// Without the library's ReadFrom, which cannot follow a Write.
		return struct{ io.WriteCloser }{lz4.NewWriter(dst)}, nil
	}
	return nil, fmt.Errorf("%s files can be read but not written; use .gz, .zst or .lz4", f)
}

type plainFileWriter struct{ io.Writer }

func (plainFileWriter) Close() error { return nil }

// fileReader starts its decoder on the first Read, so that all errors come from there.
type fileReader struct {
	format  FileFormat
	src     *bufio.Reader
	decoder io.Reader
	err     error
}

func (r *fileReader) Read(p []byte) (n int, err error) {
	if r.err != nil {
		return 0, r.err
	}
	if r.decoder == nil {
		r.decoder, err = r.start()
	}
	if err == nil {
		n, err = r.decoder.Read(p)
	}
	switch {
	case err == nil, err == io.EOF: //nolint:errorlint // only the bare value is a clean end
		r.err = err
	case errors.Is(err, io.ErrUnexpectedEOF):
		r.err = fmt.Errorf("the %s data is cut short: %w", r.format, err)
	default:
		r.err = fmt.Errorf("cannot read the %s data: %w", r.format, err)
	}
	return n, r.err
}

func (r *fileReader) start() (io.Reader, error) {
	if _, err := r.src.Peek(1); err != nil {
		return nil, noFileEnd(err)
	}
	switch r.format {
	case FileGzip:
		decoder, err := gzip.NewReader(r.src)
		if err != nil {
			return nil, noFileEnd(err)
		}
		return decoder, nil
	case FileBzip2:
		return bzip2.NewReader(r.src), nil
	case FileZstd:
		return NewZstdReader(r.src), nil
	case FileLZ4:
		return lz4.NewReader(r.src), nil
	case FileXZ:
		return newXZFileReader(r.src)
	case FileSnappy:
		return s2.NewReader(r.src), nil
	}
	return nil, errors.ErrUnsupported
}

func (r *fileReader) Close() error {
	if decoder, ok := r.decoder.(io.Closer); ok {
		_ = decoder.Close() // it could only repeat what Read has returned
	}
	r.decoder, r.err = nil, errors.New("codec: read after Close")
	return nil
}

// ReadFull is io.ReadFull for a decoder, whose end it does not confuse with that of a cut file.
func ReadFull(src io.Reader, buf []byte) (n int, err error) {
	for n < len(buf) && err == nil {
		var more int
		more, err = src.Read(buf[n:])
		n += more
	}
	return n, err
}

// noFileEnd is for places where a file must not end.
func noFileEnd(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
