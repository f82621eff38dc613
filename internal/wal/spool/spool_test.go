package spool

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

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const segmentSize = 1 << 20

var header = Header{SystemID: 7, SegmentSize: segmentSize}

func segment(timeline uint32, number int) walfile.Name {
	return walfile.SegmentAt(timeline, walfile.LSN(number)*segmentSize, segmentSize)
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}

func open(t *testing.T) *Spool {
	s, err := Open(filepath.Join(t.TempDir(), "spool"), durable.NewDisk(durable.OS{}))
	pgtest.Must(t, err)
	t.Cleanup(func() { pgtest.Must(t, s.Close()) })
	return s
}

func add(t *testing.T, s *Spool, name walfile.Name, wal []byte) {
	w, err := s.Append(name, header)
	pgtest.Must(t, err)
	pgtest.Must(t, errors.Join(w.Append(wal), w.Close()))
}

func wantContent(t *testing.T, s *Spool, name walfile.Name, want []byte) Held {
	t.Helper()
	var got bytes.Buffer
	held, err := Read(&got, s.Dir, name)
	if err != nil || !bytes.Equal(got.Bytes(), want) || held.Size != int64(len(want)) {
		t.Errorf("got %d bytes as %+v (%v), want %d", got.Len(), held, err, len(want))
	}
	return held
}

func dataFile(t *testing.T, s *Spool, name walfile.Name) string {
	files, _ := filepath.Glob(filepath.Join(s.Dir, name.Text, "*.seg"))
	if len(files) != 1 {
		t.Fatal(files)
	}
	return files[0]
}

func TestASegmentGrowsAcrossWriters(t *testing.T) {
	s, name, wal := open(t), segment(1, 1), noise(segmentSize)
	if held := wantContent(t, s, name, nil); held.Usable() || held.Complete() {
		t.Errorf("an absent segment is %+v", held)
	}
	w, err := s.Append(name, header)
	pgtest.Must(t, err)
	pgtest.Must(t, errors.Join(w.Append(wal[:100]), w.Sync()))
	if held := wantContent(t, s, name, wal[:100]); !held.Usable() || held.Complete() || held.Header != header {
		t.Errorf("beside its writer, the segment is %+v", held)
	}
	pgtest.Must(t, w.Close())

	var padded bytes.Buffer
	_, err = ReadPadded(&padded, s.Dir, name)
	if err != nil || !bytes.Equal(padded.Bytes(), slices.Concat(wal[:100], make([]byte, segmentSize-100))) {
		t.Errorf("padded to %d bytes: %v", padded.Len(), err)
	}
	add(t, s, name, wal[100:])
	if !wantContent(t, s, name, wal).Complete() {
		t.Error("the whole segment is not complete")
	}
	add(t, s, name, []byte{1})
	if _, err := Read(io.Discard, s.Dir, name); err == nil {
		t.Error("more than a segment was read")
	}
}

func TestATimelinesFirstSegmentIsUsableOnceItHasItsParentsPart(t *testing.T) {
	for size, want := range map[int64]bool{499: false, 500: true} {
		if (Held{Header{Inherited: 500}, size}).Usable() != want {
			t.Errorf("%d bytes", size)
		}
	}
}

func TestSegmentsAreListedInOrderAndRemovedWhole(t *testing.T) {
	s := open(t)
	names := []walfile.Name{segment(1, 9), segment(1, 10), segment(2, 9)}
	for _, name := range slices.Backward(names) {
		add(t, s, name, noise(100))
	}
	pgtest.Must(t, os.MkdirAll(filepath.Join(s.Dir, trash, "left by a crash"), 0o700))
	pgtest.Must(t, s.Remove(names[0]))
	if got, err := s.Segments(); err != nil || !slices.Equal(got, names[1:]) {
		t.Errorf("got %v, %v", got, err)
	}
	if files, _ := os.ReadDir(s.Dir); len(files) != 3 {
		t.Errorf("beside the lock and two segments: %v", files)
	}
}

func TestMistakesAndDamageAreErrors(t *testing.T) {
	s, name := open(t), segment(1, 1)
	if _, err := Open(s.Dir, s.disk); !errors.Is(err, ErrInUse) {
		t.Errorf("a second writer gets %v", err)
	}
	if _, err := Read(io.Discard, t.TempDir(), name); err == nil || !strings.Contains(err.Error(), "no receiver's spool") {
		t.Errorf("another folder gives %v", err)
	}
	add(t, s, name, noise(5000))
	path := dataFile(t, s, name)
	sound := pgtest.ReadFile(t, path)
	flipped := slices.Clone(sound)
	flipped[len(flipped)/2] ^= 1
	for kind, content := range map[string][]byte{"flipped": flipped, "cut": sound[:len(sound)-1]} {
		pgtest.WriteFile(t, path, content)
		if held, err := Read(io.Discard, s.Dir, name); err == nil {
			t.Errorf("a %s file reads as %+v", kind, held)
		}
	}
}

func TestAMovedSegmentStaysReadableAndLeavesNothingBehind(t *testing.T) {
	s, other, wal := open(t), t.TempDir(), noise(segmentSize)
	kept, removed := segment(1, 1), segment(1, 2)
	for _, name := range []walfile.Name{kept, removed} {
		add(t, s, name, wal)
		if moved, err := s.MoveOut(name); moved || err != nil {
			t.Errorf("moved from a disk with room: %v", err)
		}
		pgtest.Must(t, s.moveFileOut(dataFile(t, s, name), other))
		wantContent(t, s, name, wal)
	}
	if got := pgtest.Files(t, other); len(got) != 2 {
		t.Errorf("the other disk has %v", got)
	}
	pgtest.Must(t, errors.Join(s.Remove(removed), s.MoveBack()))
	if got := pgtest.Files(t, other); len(got) != 0 {
		t.Errorf("the other disk still has %v", got)
	}
	wantContent(t, s, kept, wal)

	pgtest.Must(t, s.moveFileOut(dataFile(t, s, kept), other))
	pgtest.Must(t, os.RemoveAll(other))
	if held, err := Read(io.Discard, s.Dir, kept); err == nil {
		t.Errorf("a lost copy reads as %+v", held)
	}
}
