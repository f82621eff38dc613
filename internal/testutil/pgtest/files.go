package pgtest

import (
	"encoding/binary"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// FakeSegment describes a file that has a segment's size and first header, but
// no records: for tests that need more clusters and LSNs than servers could supply.
type FakeSegment struct {
	SystemID uint64
	LSN      uint64
	Size     int
	Seed     byte // chooses the noise that follows the header
}

// Bytes returns the segment.
func (f FakeSegment) Bytes() []byte {
	b := make([]byte, f.Size)
	_, _ = rand.NewChaCha8([32]byte{f.Seed}).Read(b[40:200]) // never fails
	le := binary.LittleEndian
	le.PutUint16(b, 0xD118)
	le.PutUint16(b[2:], 2) // a long header
	le.PutUint32(b[4:], 1) // the timeline
	le.PutUint64(b[8:], f.LSN)
	le.PutUint64(b[24:], f.SystemID)
	le.PutUint32(b[32:], uint32(f.Size))
	le.PutUint32(b[36:], 8192)
	return b
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	return content
}

// Files returns the sorted, relative names of everything under dir but folders.
func Files(t testing.TB, dir string) (names []string) {
	t.Helper()
	Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path[len(dir)+1:])
		}
		return err
	}))
	return names
}

// Must ends the test if a step of its set-up failed.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
