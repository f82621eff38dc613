package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func mustOpen(t testing.TB, dir logfs.Dir, options Options) *Journal {
	t.Helper()
	j, err := open(dir, options, 1)
	check(t, err)
	t.Cleanup(func() { _ = j.Close() })
	return j
}

func realDir(t testing.TB) logfs.Dir {
	t.Helper()
	dir, err := logfs.OS(t.TempDir())
	check(t, err)
	return dir
}

// outsideReader returns a Reader such as another process would have.
func outsideReader(t testing.TB, dir logfs.Dir, from uint64) *Reader {
	t.Helper()
	r, err := newReader(dir, nil, from)
	check(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// text returns n bytes that compress to about a third.
func text(random *rand.Rand, n int) []byte {
	words := [...]string{"page ", "tuple ", "commit ", "index ", "vacuum ", "checkpoint ", "xid=", "\n"}
	var p []byte
	for len(p) < n {
		p = fmt.Append(p, words[random.IntN(len(words))], random.IntN(50))
	}
	return p[:n]
}

func noise(random *rand.Rand, n int) []byte {
	p := make([]byte, n)
	for i := range p {
		p[i] = byte(random.Uint32())
	}
	return p
}

// randomEntry returns an entry of any kind, as it will read back.
func randomEntry(random *rand.Rand, maxSize int) (e Entry) {
	if random.IntN(5) > 0 {
		e.Key = fmt.Append(nil, "key", random.IntN(1+random.IntN(12)))
	}
	switch size := random.IntN(maxSize); random.IntN(8) {
	case 0:
	case 1:
		e.Value = noise(random, size)
	case 2:
		e.Value, e.Image = text(random, size), true
		e.Hole.Offset = random.IntN(size + 1)
		e.Hole.Length = random.IntN(size - e.Hole.Offset + 1)
		clear(e.Value[e.Hole.Offset:][:e.Hole.Length])
	default:
		e.Value = text(random, size)
	}
	return e
}

// appendRandom appends commits of one to three entries, and returns them all with their numbers.
func appendRandom(t testing.TB, j *Journal, random *rand.Rand, commits, maxSize int) (all []Entry) {
	t.Helper()
	for range commits {
		batch := make([]Entry, 1+random.IntN(3))
		for i := range batch {
			batch[i] = randomEntry(random, maxSize)
		}
		all = append(all, mustAppend(t, j, batch...)...)
	}
	return all
}

// mustAppend appends a batch, and returns it with its numbers.
func mustAppend(t testing.TB, j *Journal, batch ...Entry) []Entry {
	t.Helper()
	first, err := j.AppendBatch(batch)
	check(t, err)
	for i := range batch {
		batch[i].Seq = first + uint64(i)
	}
	return batch
}

// drain returns the entries up to the end, or up to an error.
func drain(r *Reader) (entries []Entry, _ error) {
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return entries, err
		}
		e.Key, e.Value = bytes.Clone(e.Key), bytes.Clone(e.Value)
		entries = append(entries, e)
	}
}

func readAll(dir logfs.Dir) ([]Entry, error) {
	r, err := newReader(dir, nil, 0)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return drain(r)
}

func sameEntry(a, b Entry) bool {
	return a.Seq == b.Seq && bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Image == b.Image && a.Hole == b.Hole
}

func wantEntries(t testing.TB, got, want []Entry) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if g, w := got[i], want[i]; !sameEntry(g, w) {
			t.Fatalf("got entry %d %q %.40q (%d bytes) %v, want %d %q %.40q (%d bytes) %v",
				g.Seq, g.Key, g.Value, len(g.Value), g.Hole, w.Seq, w.Key, w.Value, len(w.Value), w.Hole)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d entries, want %d", len(got), len(want))
	}
}

// wantContent checks all that the journal in dir holds.
func wantContent(t testing.TB, dir logfs.Dir, want []Entry) {
	t.Helper()
	got, err := readAll(dir)
	check(t, err)
	wantEntries(t, got, want)
}

// wantRest checks all that a Reader has yet to return.
func wantRest(t testing.TB, r *Reader, want []Entry) {
	t.Helper()
	got, err := drain(r)
	check(t, err)
	wantEntries(t, got, want)
}

func segmentsOf(t testing.TB, dir logfs.Dir) []segment {
	t.Helper()
	segments, err := listSegments(dir)
	check(t, err)
	return segments
}

// stride is the step of a loop over bytes: each one, or some in a short test.
func stride() int {
	if testing.Short() {
		return 13
	}
	return 1
}

// scaled returns n, or a fraction of it in a short test.
func scaled(n int) int {
	if testing.Short() {
		return max(1, n/10)
	}
	return n
}
