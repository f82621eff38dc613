package imagelz

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// Tests in walcodec hold these compressors to what real servers write.

// plainPglz is pglz as docs/formats/wal-records.md specifies it, with no short cuts.
func plainPglz(src []byte, signed bool) (out []byte) {
	slots := 8192
	for limit := 1024; limit >= 128 && len(src) < limit; limit /= 2 {
		slots /= 2
	}
	char := func(at int) int {
		if signed {
			return int(int8(src[at]))
		}
		return int(src[at])
	}
	hashes := make([]int, len(src))
	for at := range src {
		if hashes[at] = char(at); at+4 <= len(src) {
			hashes[at] = char(at)<<6 ^ char(at+1)<<4 ^ char(at+2)<<2 ^ char(at+3)
		}
		hashes[at] &= slots - 1
	}
	for at, items, control := 0, 0, 0; at < len(src); items++ {
		if items%8 == 0 {
			control, out = len(out), append(out, 0)
		}
		length, offset := 0, 0
		for earlier, good := at-1, 128; earlier >= 0 && at-earlier < 4095; earlier-- {
			if hashes[earlier] != hashes[at] {
				continue
			}
			n := 0
			for n < 273 && at+n < len(src) && src[earlier+n] == src[at+n] {
				n++
			}
			if n > length {
				length, offset = n, at-earlier
			}
			if length >= good {
				break
			}
			good -= good / 10
		}
		if length < 3 {
			out, at = append(out, src[at]), at+1
			continue
		}
		out[control] |= 1 << (items % 8)
		if out = append(out, byte(offset>>8<<4+min(length-3, 15)), byte(offset)); length >= 18 {
			out = append(out, byte(length-18))
		}
		at += length
	}
	return out
}

// somePage has few distinct bytes and many short repeats, which make for long chains.
func somePage(random *rand.Rand) []byte {
	alphabet := []byte{0, 0, 0, 1, 0x80, 0xFF, 0x40, 0xC0, 'a', 'b'}[:2+random.IntN(9)]
	page := make([]byte, MaxSize>>random.IntN(9)-random.IntN(9))
	for at := 0; at < len(page); {
		switch random.IntN(12) {
		case 0:
			at += copy(page[at:min(len(page), at+1<<random.IntN(10))], page[random.IntN(at+1):at])
		case 1:
			page[at], at = byte(random.Uint32()), at+1
		default:
			page[at], at = alphabet[random.IntN(len(alphabet))], at+1
		}
	}
	return page
}

func TestPglzEqualsItsSpecification(t *testing.T) {
	random, differ := rand.New(rand.NewPCG(1, 1)), 0
	var c Compressor
	for i := range 200 {
		page := somePage(random)
		signed, unsigned := c.Append(nil, page, PglzSigned), c.Append(nil, page, PglzUnsigned)
		if !bytes.Equal(signed, plainPglz(page, true)) || !bytes.Equal(unsigned, plainPglz(page, false)) {
			t.Fatalf("page %d, of %d bytes, differs", i, len(page))
		}
		if !bytes.Equal(signed, unsigned) {
			differ++
		}
	}
	if differ == 0 {
		t.Error("no page tells the two kinds of char apart")
	}
}

func TestOnlyWholeImagesDecompress(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var c Compressor
	for method, decompress := range map[Method]func(dst, src []byte) bool{PglzSigned: DecompressPglz, LZ4: DecompressLZ4} {
		for range 200 {
			page := somePage(random)
			image, restored := c.Append(nil, page, method), make([]byte, len(page), len(page)+1)
			if !decompress(restored, image) || !bytes.Equal(restored, page) {
				t.Fatalf("method %d: a page of %d bytes does not come back", method, len(page))
			}
			if decompress(restored[:len(page)+1], image) || decompress(restored[1:], image) || decompress(restored, image[:len(image)/2]) {
				t.Fatalf("method %d: an image of the wrong length was accepted", method)
			}
		}
	}
}
