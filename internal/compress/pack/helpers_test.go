package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/walcodec"
)

func nameOf(i int) string { return fmt.Sprintf("%024X", 2*i+1) }

// write packs segments, with room in memory for so many pages.
func write(t testing.TB, cells int, segments ...[]byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w := NewWriter(&out)
	w.history.pages.cells = w.history.pages.cells[:cells]
	for i, segment := range segments {
		pgtest.Must(t, w.Add(nameOf(i), bytes.NewReader(segment)))
	}
	if pgtest.Must(t, w.Close()); w.Size() != int64(out.Len()) {
		t.Fatalf("Size is %d, and %d bytes were written", w.Size(), out.Len())
	}
	return out.Bytes()
}

func readerOf(pack []byte) *Reader {
	return NewReader(func() (io.Reader, error) { return bytes.NewReader(pack), nil })
}

// read returns the segments up to the first error.
func read(pack []byte) (segments [][]byte, err error) {
	r := readerOf(pack)
	defer r.Close()
	for {
		var segment bytes.Buffer
		if _, err := r.Next(&segment); errors.Is(err, io.EOF) {
			return segments, nil
		} else if err != nil {
			return segments, err
		}
		segments = append(segments, segment.Bytes())
	}
}

func roundTrip(t testing.TB, cells int, segments ...[]byte) []byte {
	t.Helper()
	pack := write(t, cells, segments...)
	if got, err := read(pack); err != nil || !slices.EqualFunc(got, segments, bytes.Equal) {
		t.Fatalf("%d of %d segments came back, or not the same: %v", len(got), len(segments), err)
	}
	return pack
}

func fetch(t *testing.T, r *Reader, i int, want []byte) {
	t.Helper()
	var got bytes.Buffer
	if err := r.Fetch(nameOf(i), &got); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Fatalf("segment %d: %d bytes of %d, or not the same: %v", i, got.Len(), len(want), err)
	}
}

// realWAL returns what the first release's fixtures hold: all kinds of record, from several versions.
func realWAL(t testing.TB) (all [][]byte) {
	t.Helper()
	paths, _ := filepath.Glob("../../../walcodec/testdata/v1-*.cinch")
	for _, path := range paths {
		r := walcodec.NewReader(bytes.NewReader(pgtest.ReadFile(t, path)))
		wal, err := io.ReadAll(r)
		pgtest.Must(t, errors.Join(err, r.Close()))
		all = append(all, wal)
	}
	if len(all) == 0 {
		t.Fatal("walcodec has no fixtures")
	}
	return all
}

// someSegments returns six short ones, of which the later repeat pages of the earlier.
func someSegments(t testing.TB) [][]byte {
	const size = 128 << 10
	wal := bytes.TrimRight(realWAL(t)[1], "\x00")
	return slices.Repeat(slices.Collect(slices.Chunk(wal[len(wal)-3*size:], size)), 2)
}
