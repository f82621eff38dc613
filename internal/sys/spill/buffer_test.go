package spill

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestBufferReadsBackAcrossItsChunksAndItsOverflow(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	content := make([]byte, maxInMemory+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for _, size := range []int{0, 1, bufferChunk, bufferChunk + 1, maxInMemory, len(content)} {
		var b Buffer
		for piece := range slices.Chunk(content[:size], 100_003) {
			_, err := b.Write(piece)
			pgtest.Must(t, err)
		}
		if n, err := b.ReadAt(make([]byte, 1), int64(size)); n != 0 || !errors.Is(err, io.EOF) {
			t.Errorf("%d bytes: past the end it reads %d, %v", size, n, err)
		}
		got, err := io.ReadAll(b.Content())
		if err != nil || !bytes.Equal(got, content[:size]) {
			t.Errorf("%d bytes: read %d, %v", size, len(got), err)
		}
		if left := pgtest.Files(t, os.TempDir()); len(left) > 0 {
			t.Errorf("a killed process would leave %q", left)
		}
		b.Close()
	}
}
