package pack

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestAnyBytesComeBack(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 70000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	long := slices.Concat(make([]byte, maxFrame-30000), noise)
	segments := [][]byte{{}, {7}, noise, long, make([]byte, maxFrame), realWAL(t)[0][12345:300000], {}}
	r := readerOf(roundTrip(t, pagesInMemory, segments...))
	defer r.Close()
	for _, i := range []int{3, 3, 6, 0, 5} {
		fetch(t, r, i, segments[i])
	}
	roundTrip(t, pagesInMemory)
}

func TestFetchOfAnotherName(t *testing.T) {
	t.Parallel()
	r := readerOf(write(t, 1, []byte("a"), []byte("b")))
	defer r.Close()
	for _, name := range []string{"", "0", nameOf(0) + ".partial", nameOf(2)} {
		var got bytes.Buffer
		if err := r.Fetch(name, &got); !errors.Is(err, ErrNotInPack) || got.Len() > 0 {
			t.Errorf("%q: %d bytes, %v", name, got.Len(), err)
		}
		fetch(t, r, 1, []byte("b"))
	}
}

func TestPagesInScratchSpaceChangeNoByte(t *testing.T) {
	t.Parallel()
	segments := someSegments(t)
	pack := write(t, pagesInMemory, segments...)
	if !bytes.Equal(pack, write(t, 3, segments...)) {
		t.Error("the pack depends on how many pages are in memory")
	}
	r := readerOf(pack)
	defer r.Close()
	r.history.pages.cells = make([]cell, 2)
	if fetch(t, r, 5, segments[5]); r.history.pages.file == nil {
		t.Error("no page went to scratch space")
	}
}

func TestMissingScratchSpaceIsNoDamage(t *testing.T) {
	segments := someSegments(t)
	r := readerOf(write(t, pagesInMemory, segments...))
	defer r.Close()
	w := NewWriter(io.Discard)
	defer w.Discard()
	r.history.pages.cells, w.history.pages.cells = make([]cell, 1), w.history.pages.cells[:1]
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	for _, err := range []error{r.Fetch(nameOf(5), io.Discard), w.Add("a", bytes.NewReader(segments[0]))} {
		if !errors.Is(err, os.ErrNotExist) || errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), "scratch space") {
			t.Errorf("got %v", err)
		}
	}
}

// frameEnds returns where each frame of a pack ends.
func frameEnds(pack []byte) (ends []int) {
	for at := len(Magic) + 1; at+8 <= len(pack); {
		if at += 8 + int(le.Uint32(pack[at:])); at <= len(pack) {
			ends = append(ends, at)
		}
	}
	return ends
}

func TestDamageLosesItsSegmentAndTheLaterOnes(t *testing.T) {
	t.Parallel()
	segments := someSegments(t)[:3]
	pack := write(t, pagesInMemory, segments...)
	ends := frameEnds(pack)
	places := []int{0, len(Magic), len(Magic) + 1}
	for _, end := range ends[:len(segments)] {
		places = append(places, end-100, end-1, end, end+3, end+5)
	}
	for _, at := range places {
		damaged := slices.Clone(pack)
		damaged[at] ^= 0x40
		sound, _ := slices.BinarySearch(ends, at+1)
		for _, pack := range [][]byte{damaged, pack[:at]} {
			got, err := read(pack)
			if !errors.Is(err, ErrCorrupt) && (at != len(Magic) || !errors.Is(err, ErrUnsupported)) || !slices.EqualFunc(got, segments[:sound], bytes.Equal) {
				t.Errorf("byte %d of %d: %d segments in place of %d, and %v", at, len(pack), len(got), sound, err)
			}
		}
	}
	for name, pack := range map[string][]byte{"a byte more": append(slices.Clone(pack), 0), "a frame less": slices.Delete(slices.Clone(pack), ends[1], ends[2])} {
		if _, err := read(pack); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestAFailedWriterMakesNoPack(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		dst     io.Writer
		name    string
		segment io.Reader
	}{
		"does not sort after": {io.Discard, "a", strings.NewReader("")},
		"is over 255 bytes":   {io.Discard, strings.Repeat("c", 256), strings.NewReader("")},
		"unexpected EOF":      {io.Discard, "c", io.MultiReader(strings.NewReader("cut"), iotest.ErrReader(io.ErrUnexpectedEOF))},
		"closed pipe":         {failingWriter{}, "c", strings.NewReader("")},
	} {
		w := NewWriter(c.dst)
		_ = w.Add("b", strings.NewReader("first")) // its error stays
		for _, err := range []error{w.Add(c.name, c.segment), w.Add("d", strings.NewReader("")), w.Close()} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestAPackIsFullSoonerIfItIsSlowToRead(t *testing.T) {
	t.Parallel()
	w := NewWriter(io.Discard)
	defer w.Discard()
	wal := realWAL(t)[0] // with pglz
	pgtest.Must(t, w.Add("a", bytes.NewReader(wal)))
	if w.Full() {
		t.Error("one segment fills a pack")
	}
	if w.content = MaxWAL - 2*int64(len(wal)); !w.Full() {
		t.Errorf("%d bytes with compressed images count as only %d more", len(wal), w.history.work)
	}
}
