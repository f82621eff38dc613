package imagelz

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

var compressionOf = map[Method]xlog.Compression{
	PglzSigned: xlog.Pglz, PglzUnsigned: xlog.Pglz, LZ4: xlog.LZ4,
	Zstd: xlog.Zstd, Zstd + 1: xlog.Zstd, Zstd + 2: xlog.Zstd, Zstd + 3: xlog.Zstd,
}

func TestWhatOpensClosesAgain(t *testing.T) {
	var c Compressor
	var o Opener
	for method, compression := range compressionOf {
		random := rand.New(rand.NewPCG(3, uint64(method)))
		o.Reset()
		for range 100 {
			page := somePage(random)
			image, opened := c.Append(nil, page, method), make([]byte, len(page))
			found := o.Open(opened, image, compression)
			if found == Closed || !bytes.Equal(opened, page) || !bytes.Equal(c.Append(nil, opened, found), image) {
				t.Fatalf("method %d: a page of %d bytes does not come back with method %d", method, len(page), found)
			}
			if o.Open(opened[1:], image, compression) != Closed || o.Open(opened, slices.Concat(image, image), compression) != Closed {
				t.Fatalf("method %d: an image of the wrong length was opened", method)
			}
			image[random.IntN(len(image))] ^= 1 << random.IntN(8)
			if found = o.Open(opened, image, compression); found != Closed && !bytes.Equal(c.Append(nil, opened, found), image) {
				t.Fatalf("method %d: a damaged image was opened, and closes to other bytes", method)
			}
		}
	}
}

func TestAnOpenerGivesUpOnAnotherCompressor(t *testing.T) {
	page := make([]byte, 100)
	ours := new(Compressor).Append(nil, page, Zstd)
	foreign := []byte("\x28\xB5\x2F\xFD\x20\x64\x23\x03\x00\x00") // the same page as an RLE block
	var o Opener
	if !o.decompress(page, foreign, xlog.Zstd) {
		t.Fatal("the foreign frame is not valid")
	}
	for _, failures := range []int{maxFailures, maxFailures - 1} {
		o.Reset()
		for range failures {
			if o.Open(page, foreign, xlog.Zstd) != Closed {
				t.Fatal("a foreign frame was opened")
			}
		}
		if gaveUp := o.Open(page, ours, xlog.Zstd) == Closed; gaveUp != (failures == maxFailures) {
			t.Errorf("after %d failures, giving up is %t", failures, gaveUp)
		}
	}
}
