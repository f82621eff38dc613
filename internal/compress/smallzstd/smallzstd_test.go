package smallzstd

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// stream checks each piece with the library's decoder.
type stream struct {
	t       testing.TB
	encoder *Encoder
	decoder general.Decoder
	blocks  []byte // since the last reset
}

func newStream(t testing.TB) *stream {
	return &stream{t: t, encoder: NewEncoder(), decoder: general.Zstd.NewDecoder()}
}

func (s *stream) reset() {
	s.encoder.Reset()
	s.decoder.Reset()
	s.blocks = s.blocks[:0]
}

func (s *stream) roundTrip(src []byte) (size int) {
	s.t.Helper()
	piece, kept := bytes.CutPrefix(s.encoder.Append([]byte("kept"), src), []byte("kept"))
	got, err := s.decoder.Append(nil, piece, len(src))
	if err != nil || !kept || !bytes.Equal(got, src) {
		s.t.Fatalf("%d bytes came back as %d others: %v; dst was kept: %v", len(src), len(got), err, kept)
	}
	const mostTables = 300
	if most := len(src) + (blockHeaderSize+mostTables)*(1+len(src)/maxBlock); len(piece) > most {
		s.t.Fatalf("%d bytes grew to %d", len(src), len(piece))
	}
	s.blocks = append(s.blocks, piece...)
	return len(piece)
}

// appendSample appends literals from some alphabet, mixed with copies of earlier bytes.
func appendSample(random *rand.Rand, p []byte, size int) []byte {
	scale := func(log int) int { return 1 + random.IntN(1<<random.IntN(log+1)) }
	alphabet, base, skewed := scale(9), random.IntN(2)*random.IntN(256), random.IntN(2) == 0
	literalLog, matchLog := random.IntN(17), random.IntN(17)
	offsets := [...]int{scale(21), scale(12), scale(8), scale(4)}
	end := len(p) + size
	for len(p) < end {
		for n := scale(literalLog) - 1; n > 0 && len(p) < end; n-- {
			b := random.IntN(alphabet)
			if skewed {
				b = random.IntN(1 + b)
			}
			p = append(p, byte(base+b))
		}
		i := random.IntN(len(offsets))
		if random.IntN(3) == 0 {
			offsets[i] = scale(22)
		}
		for n := scale(matchLog) + 2; n > 0 && len(p) < end && offsets[i] <= len(p); n-- {
			p = append(p, p[len(p)-offsets[i]])
		}
		if len(p) < offsets[i] && len(p) < end {
			p = append(p, byte(base))
		}
	}
	return p
}

// roundTripSamples starts a stream, and returns what it has coded.
func roundTripSamples(s *stream, seed uint64, pieces int) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	s.reset()
	largest := 4 + random.IntN(14)
	var all []byte
	for range pieces {
		size := 1 + random.IntN(1<<random.IntN(largest+1))
		start, count := len(all), 1+random.IntN(4) // so that tables are both kept and outdated
		all = appendSample(random, all, size*count)
		for piece := range slices.Chunk(all[start:], size) {
			s.roundTrip(piece)
		}
	}
	return all
}

func TestRoundTrip(t *testing.T) {
	s, longest := newStream(t), 0
	for seed := range uint64(40) {
		longest = max(longest, len(roundTripSamples(s, seed, 200)))
	}
	if longest <= 1<<WindowLog {
		t.Errorf("no stream outgrew the window: the longest has %d bytes", longest)
	}
}

func TestZstdProgramReadsTheStream(t *testing.T) {
	pgtest.Need(t, "zstd")
	const header, lastBlock = "\x28\xB5\x2F\xFD\x00\x58", "\x01\x00\x00"
	s := newStream(t)
	var frames, want []byte
	for seed := range uint64(20) {
		want = append(want, roundTripSamples(s, 100+seed, 100)...)
		frames = append(append(append(frames, header...), s.blocks...), lastBlock...)
	}
	zstd := exec.CommandContext(t.Context(), "zstd", "-dc")
	zstd.Stdin = bytes.NewReader(frames)
	if got, err := zstd.Output(); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%d bytes came back as %d: %v", len(want), len(got), err)
	}
}

// Each length and each size of a section has a code or a header of its own at some limit.
func TestLengthsAtEveryLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var lengths []int
	for n := range 300 {
		lengths = append(lengths, n)
	}
	for log := 9; log <= 16; log++ {
		for n := -9; n <= 4; n++ {
			lengths = append(lengths, 1<<log+n)
		}
	}
	for _, alphabet := range []int{100, 256} {
		s := newStream(t)
		for _, n := range lengths {
			literals := make([]byte, n+1)
			for i := range literals {
				literals[i] = byte(random.IntN(alphabet))
			}
			s.roundTrip(literals)
			s.roundTrip(slices.Concat(literals, make([]byte, 20)))
			slices.Reverse(literals)
			s.roundTrip(slices.Concat(literals, make([]byte, 2000)))
		}
	}
}

func TestNoLargerThanTheLibraryOnSmallPieces(t *testing.T) {
	for _, rows := range []int{1, 32} {
		random := rand.New(rand.NewPCG(2, 0))
		s, library := newStream(t), general.Zstd.NewEncoder()
		var ours, theirs int
		for range 4000 / rows {
			var src []byte
			for range rows {
				src = fmt.Appendf(src, "user=%d action=%s took=%.3f\n", random.IntN(1e6), []string{"read", "write", "sign-in"}[random.IntN(3)], random.ExpFloat64())
			}
			piece, err := library.Append(nil, src)
			if err != nil {
				t.Fatal(err)
			}
			ours, theirs = ours+s.roundTrip(src), theirs+len(piece)
		}
		if ours > theirs {
			t.Errorf("pieces of %d rows took %d bytes, and with the library %d", rows, ours, theirs)
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add([]byte("a row, a row, and another row"), uint16(7), uint64(0))
	f.Add(appendSample(rand.New(rand.NewPCG(3, 0)), nil, 5000), uint16(900), uint64(1))
	s := newStream(f)
	f.Fuzz(func(t *testing.T, src []byte, size uint16, seed uint64) {
		s.t = t
		roundTripSamples(s, seed, int(seed%8))
		for piece := range slices.Chunk(src, 1+int(size)) {
			s.roundTrip(piece)
		}
	})
}
