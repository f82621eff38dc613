package smallzstd

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// frameSample returns literals and copies, whose lengths, distances and alphabet vary from seed to seed.
func frameSample(seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	size := []int{MaxFrameSize, MaxFrameSize - random.IntN(20), random.IntN(MaxFrameSize), random.IntN(5000)}[random.IntN(4)]
	alphabet, literalBits, lengthBits, distanceBits := 1<<random.IntN(9), random.IntN(9), 1+random.IntN(9), 1+random.IntN(16)
	even := random.IntN(4) == 0 // then few codes are used
	draw := func(bits int) int {
		switch {
		case even:
			return 1 << bits
		case random.IntN(300) == 0:
			bits = 16
		}
		return random.IntN(1 << random.IntN(bits+1))
	}
	text := []byte{0}
	for len(text) < size {
		for range draw(literalBits) {
			text = append(text, byte(random.IntN(alphabet)))
		}
		distance := min(1+draw(distanceBits), len(text))
		for range 3 + draw(lengthBits) {
			text = append(text, text[len(text)-distance])
		}
	}
	return text[:size]
}

// roundTripFrame returns text's frame, or nil if the encoder declines.
func roundTripFrame(t *testing.T, e *FrameEncoder, decoder *zstd.Decoder, text []byte) []byte {
	t.Helper()
	out, ok := e.Append([]byte("before"), text)
	frame, kept := bytes.CutPrefix(out, []byte("before"))
	if !kept || ok != (len(frame) > 0) {
		t.Fatalf("got %.20q, %t", out, ok)
	}
	if !ok {
		return nil
	}
	if got, err := decoder.DecodeAll(frame, nil); err != nil || !bytes.Equal(got, text) || len(frame) >= len(text)+10 {
		t.Fatalf("%d bytes made a frame of %d, which gave %d, %v", len(text), len(frame), len(got), err)
	}
	return frame
}

func newDecoder(t testing.TB) *zstd.Decoder {
	t.Helper()
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(decoder.Close)
	return decoder
}

func TestFrameRoundTrip(t *testing.T) {
	e, decoder := new(FrameEncoder), newDecoder(t)
	var frames, want []byte
	taken := 0
	for seed := range uint64(1000) {
		text := frameSample(seed)
		if frame := roundTripFrame(t, e, decoder, text); frame != nil {
			frames, want, taken = append(frames, frame...), append(want, text...), taken+1
		}
	}
	if taken < 400 {
		t.Errorf("only %d texts were taken", taken)
	}
	checkWithLibzstd(t, frames, want)
}

func TestFrameCornerCases(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	// Each record is the same few bytes after a new one, so nearly all sequences have the same codes.
	records := func(count int) (text []byte) {
		for i := range count {
			text = append(append(text, byte(i)), "constant"...)
		}
		return text
	}
	short := records(2 * minSequences)
	room := MaxFrameSize - len(short)
	texts := map[string][]byte{
		"one code for each number": short,
		"longest match":            slices.Concat(short, make([]byte, room)),
		"longest raw literals":     slices.Concat(noise(random, room, 256), short),
		"longest coded literals":   slices.Concat(noise(random, room, 100), short),
		"largest offset":           slices.Concat([]byte("far from its copy"), short, make([]byte, room-34), []byte("far from its copy")),
	}
	for name, text := range texts {
		t.Run(name, func(t *testing.T) {
			frame := roundTripFrame(t, new(FrameEncoder), newDecoder(t), text)
			if frame == nil {
				t.Fatal("the text was declined")
			}
			checkWithLibzstd(t, frame, text)
		})
	}
}

func TestFrameShrinksRowsAsTheLibraryDoes(t *testing.T) {
	var rows []byte
	for random := rand.New(rand.NewPCG(1, 1)); len(rows) <= MaxFrameSize; {
		rows = fmt.Appendf(rows, "%d,%s,2026-03-%02d,%d\n", len(rows), []string{"paid", "shipped", "refunded"}[random.IntN(3)], random.IntN(31), random.IntN(1e4))
	}
	library, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		t.Fatal(err)
	}
	e, decoder := new(FrameEncoder), newDecoder(t)
	if got, want := len(roundTripFrame(t, e, decoder, rows[:MaxFrameSize])), len(library.EncodeAll(rows[:MaxFrameSize], nil)); got == 0 || got > want*103/100 {
		t.Errorf("the frame has %d bytes, and the library's %d", got, want)
	}
	for _, text := range [][]byte{nil, rows[:100], rows, make([]byte, MaxFrameSize)} {
		if roundTripFrame(t, e, decoder, text) != nil {
			t.Errorf("a text of %d bytes was taken", len(text))
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte("a,b\n"), uint64(1), uint16(9))
	f.Add([]byte{}, uint64(2), uint16(MaxFrameSize))
	e, decoder := new(FrameEncoder), newDecoder(f)
	f.Fuzz(func(t *testing.T, patch []byte, seed uint64, at uint16) {
		text := frameSample(seed)
		copy(text[min(int(at), len(text)):], patch)
		roundTripFrame(t, e, decoder, text)
	})
}
