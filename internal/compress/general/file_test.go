package general

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/snappy"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var filePrograms = map[FileFormat]string{FileGzip: "gzip", FileBzip2: "bzip2", FileZstd: "zstd", FileLZ4: "lz4", FileXZ: "xz"}

// throughProgram runs a format's own program as a filter.
func throughProgram(t *testing.T, format FileFormat, input []byte, args ...string) []byte {
	t.Helper()
	program := filePrograms[format]
	if _, err := exec.LookPath(program); err != nil {
		pgtest.Missing(t, program)
	}
	cmd := exec.Command(program, append(args, "-c")...)
	cmd.Stdin = bytes.NewReader(input)
	out, err := cmd.Output()
	pgtest.Must(t, err)
	return out
}

func readWholeFile(format FileFormat, stored []byte) ([]byte, error) {
	r := format.NewReader(bytes.NewReader(stored))
	defer r.Close()
	return io.ReadAll(r)
}

// fileContent is half text and half noise, which the formats store as it is.
func fileContent(size int) []byte {
	content := bytes.Repeat([]byte("a row of text\n"), size)[:size]
	_, _ = rand.NewChaCha8([32]byte{}).Read(content[size/2:])
	return content
}

func TestFileFormatOf(t *testing.T) {
	for name, want := range map[string]FileFormat{
		"a.gz": FileGzip, "a.csv.GZ": FileGzip, "a.Bz2": FileBzip2, "a.zst": FileZstd, "a.LZ4": FileLZ4, "/b/a.xz": FileXZ,
		"a": FilePlain, "gz": FilePlain, "a.gz.txt": FilePlain, "a.gz/b": FilePlain,
	} {
		if got := FileFormatOf(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestFilesOfSeveralStreamsAreReadWhole(t *testing.T) {
	large := fileContent(400_000)
	for format := range filePrograms {
		stored := slices.Concat(throughProgram(t, format, large), throughProgram(t, format, nil), throughProgram(t, format, []byte("end")))
		if got, err := readWholeFile(format, stored); err != nil || string(got) != string(large)+"end" {
			t.Errorf("%s: got %d bytes, %v", format, len(got), err)
		}
	}
	for _, args := range [][]string{{"-T2", "--block-size=50000"}, {"--check=none"}, {"--check=crc32"}, {"--check=sha256"}} {
		one := throughProgram(t, FileXZ, large, append(args, "-1")...)
		if got, err := readWholeFile(FileXZ, slices.Concat(one, make([]byte, 8), one)); err != nil || !bytes.Equal(got, slices.Concat(large, large)) {
			t.Errorf("xz %s: got %d bytes, %v", args, len(got), err)
		}
	}
}

func TestCutAndExtendedFilesAreErrors(t *testing.T) {
	for format := range filePrograms {
		one := throughProgram(t, format, fileContent(200), "-1")
		two := slices.Concat(one, one)
		for length := range two {
			if _, err := readWholeFile(format, two[:length]); (err == nil) != (length == len(one)) {
				t.Errorf("%s, cut at %d of twice %d bytes: %v", format, length, len(one), err)
			}
		}
		for _, tail := range []string{"\n", "\x00", "abc", "some text that follows the stream"} {
			if _, err := readWholeFile(format, append(slices.Clone(one), tail...)); err == nil {
				t.Errorf("%s: %q after the end was accepted", format, tail)
			}
		}
	}
}

func TestAFailedSourceIsNotTheEndOfAFile(t *testing.T) {
	errRead := errors.New("bad sector")
	for format := range filePrograms {
		stored := throughProgram(t, format, fileContent(200), "-1")
		for _, length := range []int{0, len(stored) / 2, len(stored)} {
			_, err := io.ReadAll(format.NewReader(io.MultiReader(bytes.NewReader(stored[:length]), iotest.ErrReader(errRead))))
			if !errors.Is(err, errRead) {
				t.Errorf("%s, after %d bytes: %v", format, length, err)
			}
		}
	}
}

func TestFilesThatNeedTooMuchMemoryAreRefused(t *testing.T) {
	for format, c := range map[FileFormat]struct{ arg, phrase string }{
		FileXZ:   {"--lzma2=dict=192MiB,mf=hc3", "over the limit of 128 MiB"},
		FileZstd: {"--long=28", "window size exceeded"},
	} {
		if _, err := readWholeFile(format, throughProgram(t, format, fileContent(200_000), c.arg)); err == nil || !strings.Contains(err.Error(), c.phrase) {
			t.Errorf("%s: %v", format, err)
		}
	}
}

func TestTheUsualProgramsReadWrittenFiles(t *testing.T) {
	for _, format := range []FileFormat{FileGzip, FileZstd, FileLZ4} {
		for _, content := range [][]byte{nil, fileContent(5 << 20)} {
			var stored bytes.Buffer
			w, err := format.NewWriter(&stored)
			pgtest.Must(t, err)
			_, err = io.Copy(w, bytes.NewReader(content))
			pgtest.Must(t, errors.Join(err, w.Close()))
			if got := throughProgram(t, format, stored.Bytes(), "-d"); !bytes.Equal(got, content) {
				t.Errorf("%s: got %d bytes, want %d", format, len(got), len(content))
			}
		}
	}
	if _, err := FileBzip2.NewWriter(io.Discard); err == nil {
		t.Error("bzip2 has a writer")
	}
}

func TestFramedSnappyIsRead(t *testing.T) {
	content := fileContent(200_000)
	var stored bytes.Buffer
	w := snappy.NewBufferedWriter(&stored)
	_, err := w.Write(content)
	pgtest.Must(t, errors.Join(err, w.Close()))
	file := stored.Bytes()

	if byName, byMagic := FileFormatOf("a.SNAPPY"), SniffFileFormat(file[:6]); byName != FileSnappy || byMagic != FileSnappy {
		t.Errorf("got %q by name and %q by magic number", byName, byMagic)
	}
	if got, err := readWholeFile(FileSnappy, slices.Concat(file, file)); err != nil || !bytes.Equal(got, slices.Concat(content, content)) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	flipped := slices.Clone(file)
	flipped[len(file)-1] ^= 1
	for name, damaged := range map[string][]byte{
		"empty": nil, "cut": file[:len(file)-1], "extended": append(slices.Clone(file), '\n'), "flipped": flipped,
	} {
		if _, err := readWholeFile(FileSnappy, damaged); err == nil {
			t.Errorf("the %s file was accepted", name)
		}
	}
}
