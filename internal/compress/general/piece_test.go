package general

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func eachCodec(t *testing.T, test func(*testing.T, ID)) {
	for id := None; id.Known(); id++ {
		t.Run(fmt.Sprint("codec ", id), func(t *testing.T) { test(t, id) })
	}
}

// samplePiece returns text, noise or a run of one byte.
func samplePiece(random *rand.Rand, size int) []byte {
	p := make([]byte, 0, size+16)
	for kind := random.IntN(4); len(p) < size; {
		switch kind {
		case 0:
			p = append(p, byte(random.Uint32()))
		case 1:
			p = append(p, 7)
		default:
			p = fmt.Append(p, "row ", random.IntN(300), ";")
		}
	}
	return p[:size]
}

func mustEncode(t *testing.T, encoder Encoder, src []byte) []byte {
	t.Helper()
	piece, err := encoder.Append([]byte("kept"), src)
	piece, kept := bytes.CutPrefix(piece, []byte("kept"))
	if err != nil || !kept {
		t.Fatalf("encoding %d bytes: %v, and dst was kept: %v", len(src), err, kept)
	}
	return piece
}

// Each piece decodes without any of the next, whichever buffer or window it ends with.
func TestPiecesRoundTrip(t *testing.T) {
	eachCodec(t, func(t *testing.T, id ID) {
		random := rand.New(rand.NewPCG(uint64(id), 0))
		largest := 21
		if testing.Short() || id == LZMA {
			largest = 17
		}
		var sizes []int
		for shift := 1; shift <= largest; shift++ {
			sizes = append(sizes, 1<<shift, 1<<shift-1, 1<<shift+1)
		}
		for range 300 {
			sizes = append(sizes, 1+random.IntN(1<<random.IntN(13)))
		}
		encoder, decoder := id.NewEncoder(), id.NewDecoder()
		for i, size := range sizes {
			// After a reset, a power of two ends exactly where a buffer does.
			if i%3 == 0 && i < 3*largest || random.IntN(100) == 0 {
				encoder.Reset()
				decoder.Reset()
			}
			src := samplePiece(random, size)
			got, err := decoder.Append([]byte("kept"), mustEncode(t, encoder, src), size)
			if err != nil || !bytes.Equal(got, append([]byte("kept"), src...)) {
				t.Fatalf("piece %d, of %d bytes, came back as %d: %v", i, size, len(got), err)
			}
		}
	})
}

func TestPiecesShareHistoryUntilReset(t *testing.T) {
	eachCodec(t, func(t *testing.T, id ID) {
		src := make([]byte, 2000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(src)
		encoder := id.NewEncoder()
		first, again := mustEncode(t, encoder, src), mustEncode(t, encoder, src)
		if shares := len(again) < len(first)/4; shares != (id != None && id != Snappy) {
			t.Errorf("a piece took %d bytes, and then %d", len(first), len(again))
		}
		encoder.Reset()
		if got, err := id.NewDecoder().Append(nil, mustEncode(t, encoder, src), len(src)); err != nil || !bytes.Equal(got, src) {
			t.Errorf("the piece after a reset does not stand alone: %v", err)
		}
	})
}

func TestFalseSizeIsRefusedCheaply(t *testing.T) {
	eachCodec(t, func(t *testing.T, id ID) {
		piece := mustEncode(t, id.NewEncoder(), bytes.Repeat([]byte("row;"), 100))
		for _, size := range []int{401, 1 << 30} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := id.NewDecoder().Append(nil, piece, size)
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 32<<20 {
				t.Errorf("the size %d cost %d bytes, and gave the error %v", size, used, err)
			}
		}
	})
}

// The header is not stored, so a library that came to write another would make unreadable data.
func TestZstdHeaderIsTheLibrarys(t *testing.T) {
	for i, level := range []ZstdLevel{ZstdFastest, ZstdDefault, ZstdBest} {
		var out appender
		windowLog := zstdWindowLog - 2*i
		stream := NewZstdEncoder(level, windowLog).(*streamEncoder).start(&out).(*zstd.Encoder)
		out.skip = 0
		if _, err := stream.Write([]byte("x")); err != nil || stream.Flush() != nil || !bytes.HasPrefix(out.dst, []byte(zstdHeader(windowLog))) {
			t.Errorf("level %v starts with %x, want %x (%v)", level, out.dst, zstdHeader(windowLog), err)
		}
	}
}

func TestInputBeyondAPieceIsRefused(t *testing.T) {
	for _, id := range []ID{Zstd, Gzip} {
		piece := append(mustEncode(t, id.NewEncoder(), []byte("row")), make([]byte, 1000)...)
		if _, err := id.NewDecoder().Append(nil, piece, 3); err == nil {
			t.Errorf("codec %d kept the surplus", id)
		}
	}
}
