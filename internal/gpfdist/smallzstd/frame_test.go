package smallzstd

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// sample returns literals and copies, whose lengths, distances and alphabet vary from seed to seed.
func sample(seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	size := []int{MaxSize, MaxSize - random.IntN(20), random.IntN(MaxSize), random.IntN(5000)}[random.IntN(4)]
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

// roundTrip returns text's frame, or nil if the encoder declines.
func roundTrip(t *testing.T, e *Encoder, decoder *zstd.Decoder, text []byte) []byte {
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

func TestBothDecodersGiveTheTextBack(t *testing.T) {
	e, decoder := new(Encoder), newDecoder(t)
	var frames, want []byte
	taken := 0
	for seed := range uint64(1000) {
		text := sample(seed)
		if frame := roundTrip(t, e, decoder, text); frame != nil {
			frames, want, taken = append(frames, frame...), append(want, text...), taken+1
		}
	}
	if taken < 400 {
		t.Errorf("only %d texts were taken", taken)
	}
	if _, err := exec.LookPath("zstd"); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	libzstd := exec.Command("zstd", "-dc")
	libzstd.Stdin = bytes.NewReader(frames)
	if got, err := libzstd.Output(); err != nil || !bytes.Equal(got, want) {
		t.Errorf("libzstd gave %d of %d bytes, %v", len(got), len(want), err)
	}
}

func TestRowsShrinkAsWithTheLibrary(t *testing.T) {
	var rows []byte
	for random := rand.New(rand.NewPCG(1, 1)); len(rows) <= MaxSize; {
		rows = fmt.Appendf(rows, "%d,%s,2026-03-%02d,%d\n", len(rows), []string{"paid", "shipped", "refunded"}[random.IntN(3)], random.IntN(31), random.IntN(1e4))
	}
	library, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		t.Fatal(err)
	}
	e, decoder := new(Encoder), newDecoder(t)
	if got, want := len(roundTrip(t, e, decoder, rows[:MaxSize])), len(library.EncodeAll(rows[:MaxSize], nil)); got == 0 || got > want*103/100 {
		t.Errorf("the frame has %d bytes, and the library's %d", got, want)
	}
	for _, text := range [][]byte{nil, rows[:100], rows, make([]byte, MaxSize)} {
		if roundTrip(t, e, decoder, text) != nil {
			t.Errorf("a text of %d bytes was taken", len(text))
		}
	}
}

func FuzzAppend(f *testing.F) {
	f.Add([]byte("a,b\n"), uint64(1), uint16(9))
	f.Add([]byte{}, uint64(2), uint16(MaxSize))
	e, decoder := new(Encoder), newDecoder(f)
	f.Fuzz(func(t *testing.T, patch []byte, seed uint64, at uint16) {
		text := sample(seed)
		copy(text[min(int(at), len(text)):], patch)
		roundTrip(t, e, decoder, text)
	})
}
