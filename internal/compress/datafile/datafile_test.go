package datafile

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func zstdSize(b []byte) int {
	return len((&general.ZstdBlocks{Level: general.ZstdDefault}).Append(nil, b))
}

// dirty returns a copy of b whose spare capacity is not zero.
func dirty(b []byte) []byte {
	return append(bytes.Repeat([]byte{0xA5}, len(b)+2*page.Size)[:0], b...)
}

func encode(t testing.TB, c *Coder, chunk Chunk, previous Previous) []byte {
	t.Helper()
	data, old := slices.Clone(chunk.Data), slices.Clone(previous.Data)
	coded, err := c.Encode([]byte("kept"), chunk, previous)
	pgtest.Must(t, err)
	if !bytes.Equal(data, chunk.Data) || !bytes.Equal(old, previous.Data) || string(coded[:4]) != "kept" {
		t.Fatal("Encode changed its inputs")
	}
	return coded[4:]
}

func mustDecodeTo(t testing.TB, c *Coder, previous, coded, want []byte) {
	t.Helper()
	got, err := c.Decode(dirty(previous), coded)
	if pgtest.Must(t, err); !bytes.Equal(got, want) {
		t.Fatalf("%d bytes came back as %d other ones", len(want), len(got))
	}
}

func roundTrip(t testing.TB, c *Coder, chunk Chunk, previous []byte) []byte {
	t.Helper()
	coded := encode(t, c, chunk, Previous{Data: previous})
	mustDecodeTo(t, c, previous, coded, chunk.Data)
	return coded
}

func samePages(data, previous []byte) (same []bool) {
	for at := 0; at < len(data); at += page.Size {
		same = append(same, bytes.Equal(pageAt(data, at), pageAt(previous, at)))
	}
	return same
}

func changedPages(data, previous []byte) (changed []byte) {
	for i, same := range samePages(data, previous) {
		if !same {
			changed = append(changed, pageAt(data, i*page.Size)...)
		}
	}
	return changed
}

// roundTripSame also decodes over other bytes, which must stay in the same pages and not affect the others.
func roundTripSame(t testing.TB, c *Coder, chunk Chunk, previous []byte) []byte {
	t.Helper()
	same := samePages(chunk.Data, previous)
	coded := encode(t, c, chunk, Previous{Same: same})
	mustDecodeTo(t, c, previous, coded, chunk.Data)
	other := bytes.Repeat([]byte{0x5A}, len(chunk.Data))
	want := slices.Clone(other)
	for i := range same {
		if !same[i] {
			copy(want[i*page.Size:], pageAt(chunk.Data, i*page.Size))
		}
	}
	mustDecodeTo(t, c, other, coded, want)
	return coded
}

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return b
}

func TestAnyBytesRoundTripAgainstAnyOthers(t *testing.T) {
	t.Parallel()
	text := bytes.Repeat([]byte("max_connections = 100\n"), 1500)
	inputs := [][]byte{nil, {0}, {1, 2, 3}, text, text[:page.Size], text[:page.Size+1], text[5:], make([]byte, 3*page.Size+7), noise(1, 2*page.Size), noise(1, 20_000)}
	var c Coder
	for _, data := range inputs {
		for _, previous := range inputs {
			roundTrip(t, &c, Chunk{data, 1<<32 - 2}, previous)
			roundTripSame(t, &c, Chunk{Data: data}, previous)
		}
		if ours, zstds := len(roundTrip(t, &c, Chunk{Data: data}, nil)), zstdSize(data); ours > zstds+4 {
			t.Errorf("%d bytes take %d, and %d with zstd", len(data), ours, zstds)
		}
	}
}

func TestRefusals(t *testing.T) {
	var c Coder
	if _, err := c.Encode(nil, Chunk{Data: make([]byte, MaxChunk+1)}, Previous{}); err == nil {
		t.Error("a chunk over the limit is accepted")
	}
	previous := noise(1, 2*page.Size)
	difference := roundTrip(t, &c, Chunk{Data: noise(1, 3*page.Size)}, previous)
	for name, r := range map[string]struct {
		previous, coded []byte
		want            error
	}{
		"nothing":                  {nil, nil, ErrCorrupt},
		"a newer kind":             {nil, []byte{kindDifference + 1, 0}, ErrUnsupported},
		"a size over the limit":    {nil, appendHeader(nil, kindZstd, MaxChunk+1), ErrCorrupt},
		"a short previous version": {previous[:page.Size], difference, ErrCorrupt},
		"a cut coding":             {previous, difference[:len(difference)-1], ErrCorrupt},
		"bytes after the end":      {previous, append(slices.Clone(difference), 0), ErrCorrupt},
	} {
		if _, err := c.Decode(slices.Clone(r.previous), r.coded); !errors.Is(err, r.want) {
			t.Errorf("%s: got %v, want %v", name, err, r.want)
		}
	}
}
