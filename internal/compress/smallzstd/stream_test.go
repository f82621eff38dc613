package smallzstd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
)

const streamHeader = "\x28\xB5\x2F\xFD\x00\x58"

// stream checks each piece with the library's decoder.
type stream struct {
	t       testing.TB
	encoder *StreamEncoder
	decoder *zstd.Decoder
	unread  bytes.Buffer
	blocks  []byte // since the last reset
}

func newStream(t testing.TB) *stream {
	s := &stream{t: t, encoder: NewStreamEncoder(), decoder: newDecoder(t)}
	s.reset()
	return s
}

func (s *stream) reset() {
	s.encoder.Reset()
	s.unread.Reset()
	// A bare buffer would be decoded at once, as a whole frame.
	if err := s.decoder.Reset(struct{ io.Reader }{&s.unread}); err != nil {
		s.t.Fatal(err)
	}
	s.unread.WriteString(streamHeader)
	s.blocks = s.blocks[:0]
}

// frame gives the blocks a header and an end.
func (s *stream) frame() []byte {
	const lastBlock = "\x01\x00\x00"
	return slices.Concat([]byte(streamHeader), s.blocks, []byte(lastBlock))
}

func (s *stream) roundTrip(src []byte) (size int) {
	s.t.Helper()
	piece, kept := bytes.CutPrefix(s.encoder.Append([]byte("kept"), src), []byte("kept"))
	s.unread.Write(piece)
	got := make([]byte, len(src))
	_, err := io.ReadFull(s.decoder, got)
	if err != nil || !kept || s.unread.Len() > 0 && len(src) > 0 || !bytes.Equal(got, src) {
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

func TestStreamRoundTrip(t *testing.T) {
	s, longest := newStream(t), 0
	for seed := range uint64(40) {
		longest = max(longest, len(roundTripSamples(s, seed, 200)))
	}
	if longest <= 1<<WindowLog {
		t.Errorf("no stream outgrew the window: the longest has %d bytes", longest)
	}
}

func TestZstdProgramReadsTheStream(t *testing.T) {
	s := newStream(t)
	var frames, want []byte
	for seed := range uint64(20) {
		want = append(want, roundTripSamples(s, 100+seed, 100)...)
		frames = append(frames, s.frame()...)
	}
	checkWithLibzstd(t, frames, want)
}

func TestWholeFrames(t *testing.T) {
	random, used, decoder := rand.New(rand.NewPCG(4, 0)), NewStreamEncoder(), newDecoder(t)
	sizes := []int{0, 1, 2, maxBlock - 1, maxBlock, maxBlock + 1, 2 * maxBlock, 1<<WindowLog + 1, 3 << WindowLog}
	for range 300 {
		sizes = append(sizes, random.IntN(1<<random.IntN(19)))
	}
	var frames, want []byte
	for _, size := range sizes {
		src, start := appendSample(random, nil, size), len(frames)
		frames, want = used.AppendFrame(frames, src), append(want, src...)
		if got, err := decoder.DecodeAll(frames[start:], nil); err != nil || !bytes.Equal(got, src) {
			t.Fatalf("%d bytes came back as %d others: %v", size, len(got), err)
		}
		if !bytes.Equal(frames[start:], NewStreamEncoder().AppendFrame(nil, src)) {
			t.Fatalf("the frame of %d bytes depends on those before it", size)
		}
	}
	checkWithLibzstd(t, frames, want)
}

// Each length and each size of a section has a code or a header of its own at some limit.
func TestStreamLengthsAtEveryLimit(t *testing.T) {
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
			literals := noise(random, n+1, alphabet)
			s.roundTrip(literals)
			s.roundTrip(slices.Concat(literals, make([]byte, 20)))
			slices.Reverse(literals)
			s.roundTrip(slices.Concat(literals, make([]byte, 2000)))
		}
	}
}

func TestStreamCornerCases(t *testing.T) {
	const window = 1 << WindowLog
	random := rand.New(rand.NewPCG(5, 0))
	far, block := noise(random, 64, 256), noise(random, maxBlock, 100)
	var runs []byte // in which each sequence has the same codes
	for b := range 256 {
		runs = append(runs, bytes.Repeat([]byte{byte(b)}, 20)...)
	}
	for name, c := range map[string]struct {
		pieces   [][]byte
		lastSize int // at most
	}{
		"empty":                    {[][]byte{nil, {7}, nil}, 0},
		"one byte at a time":       {slices.Repeat([][]byte{{7}}, 300), 4},
		"one byte for two windows": {[][]byte{bytes.Repeat([]byte{7}, 2*window+1)}, 2000},
		"one code for each number": {[][]byte{runs}, 400},
		"longest match":            {[][]byte{block, block}, 20},
		"longest literals":         {[][]byte{slices.Concat(block[:maxBlock-600], make([]byte, 600))}, maxBlock * 7 / 8},
		"largest offset":           {[][]byte{far, make([]byte, window-2*len(far)), far}, 20},
		"offset beyond the window": {[][]byte{far, make([]byte, window-len(far)+1), far}, len(far) + blockHeaderSize},
	} {
		t.Run(name, func(t *testing.T) {
			s, size := newStream(t), 0
			for _, piece := range c.pieces {
				size = s.roundTrip(piece)
			}
			if size > c.lastSize {
				t.Errorf("the last piece took %d bytes, want at most %d", size, c.lastSize)
			}
			checkWithLibzstd(t, s.frame(), slices.Concat(c.pieces...))
		})
	}
}

// A block is coded before it is found to be better raw, and the decoder sees none of that.
func TestStreamAfterRawBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 0))
	s := newStream(t)
	var frames, want []byte
	var withMatch, withSequenceTable, withHuffmanTable int
	for i := range 100 {
		s.reset()
		for range 300 {
			piece := noise(random, 5+random.IntN(1<<random.IntN(6)), []int{16, 256}[i%2])
			if random.IntN(2) == 0 {
				piece = slices.Concat(piece, piece[:minMatch+random.IntN(2)], noise(random, wordSize, 256))
			}
			counts, sequences, literals := s.encoder.sequences.counts, s.encoder.sequences.tables, s.encoder.literals.table
			size := s.roundTrip(piece)
			want = append(want, piece...)
			if s.blocks[len(s.blocks)-size]&blockCompressed != 0 {
				continue
			}
			if counts != s.encoder.sequences.counts {
				withMatch++
			}
			if sequences != s.encoder.sequences.tables {
				withSequenceTable++
			}
			if literals != s.encoder.literals.table {
				withHuffmanTable++
			}
		}
		frames = append(frames, s.frame()...)
	}
	if min(withMatch, withSequenceTable, withHuffmanTable) == 0 {
		t.Errorf("of the raw blocks, %d had a match, %d a new table for sequences and %d one for literals; want some of each",
			withMatch, withSequenceTable, withHuffmanTable)
	}
	checkWithLibzstd(t, frames, want)
}

// Literals that barely shrink may, with a new table, be too long for the header of a single stream.
func TestStreamLiteralsThatBarelyShrink(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 0))
	s := newStream(t)
	for alphabet := 160; alphabet <= 256; alphabet++ {
		s.reset()
		for range 20 {
			s.roundTrip(noise(random, fourStreams-1, alphabet))
		}
	}
}

// A stream has no end, so no count may grow with its length.
func TestStreamCountsStayBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	e := NewStreamEncoder()
	for range 100 {
		e.Append(nil, noise(random, maxBlock, 12))
	}
	if most := slices.Max(e.literals.counts[:]); most > maxBlock/8 {
		t.Errorf("a literal has the count %d", most)
	}
	for number, counts := range e.sequences.counts {
		if most := slices.Max(counts[:]); most > maxSequences {
			t.Errorf("a code of table %d has the count %d", number, most)
		}
	}
}

func TestStreamIsNoLargerThanTheLibrarys(t *testing.T) {
	for _, rows := range []int{1, 32} {
		random := rand.New(rand.NewPCG(2, 0))
		var theirs bytes.Buffer
		library, err := zstd.NewWriter(&theirs, zstd.WithEncoderConcurrency(1), zstd.WithAllLitEntropyCompression(true))
		if err != nil {
			t.Fatal(err)
		}
		s, ours := newStream(t), 0
		for range 4000 / rows {
			var src []byte
			for range rows {
				src = fmt.Appendf(src, "user=%d action=%s took=%.3f\n", random.IntN(1e6), []string{"read", "write", "sign-in"}[random.IntN(3)], random.ExpFloat64())
			}
			if _, err := library.Write(src); errors.Join(err, library.Flush()) != nil {
				t.Fatal("the library has failed")
			}
			ours += s.roundTrip(src)
		}
		if ours > theirs.Len() {
			t.Errorf("pieces of %d rows took %d bytes, and with the library %d", rows, ours, theirs.Len())
		}
	}
}

func FuzzStream(f *testing.F) {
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
