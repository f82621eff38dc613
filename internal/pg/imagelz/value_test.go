package imagelz

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// plainHinted is pglz as docs/formats/toast.md specifies it, with no short cuts.
func plainHinted(src []byte, rounds int, hints []Hint) (out []byte, used bool) {
	hashes := make([]uint32, max(len(src)-3, 0))
	for at := range hashes {
		hashes[at] = le.Uint32(src[at:]) * 2654435761 >> 16
	}
	for at, items, control, searches := 0, 0, 0, uint32(0); at < len(src); items++ {
		if items%8 == 0 {
			control, out = len(out), append(out, 0)
		}
		var distances []int
		for d := 1; d <= min(at, 4094) && at < len(hashes) && len(distances) < 64; d++ {
			if hashes[at-d] == hashes[at] {
				distances = append(distances, d)
			}
		}
		switch {
		case len(distances) == 0:
		case len(hints) == 0 || searches < hints[0].Skip:
			distances, searches = distances[:min(len(distances), 4*rounds)], searches+1
		case hints[0].Pick < 64:
			distances, hints, searches = distances[min(int(hints[0].Pick), len(distances)-1):][:1], hints[1:], 0
		default:
			distances, hints, searches = []int{min(int(hints[0].Pick)-63, at)}, hints[1:], 0
		}
		length, distance := 0, 0
		for _, d := range distances {
			n := 0
			for n < 273 && at+n < len(src) && src[at-d+n] == src[at+n] {
				n++
			}
			if n > length {
				length, distance = n, d
			}
		}
		if length < 4 {
			out, at = append(out, src[at]), at+1
			continue
		}
		out[control] |= 1 << (items % 8)
		out, at = appendMatch(out, length, distance), at+length
	}
	return out, len(hints) == 0
}

func TestHintedPglzEqualsItsSpecification(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var c PglzCompressor
	for i := range 150 {
		noise := make([]byte, random.IntN(1<<random.IntN(12)))
		for j := range noise {
			noise[j] = byte(random.Uint32())
		}
		value, rounds := slices.Concat(somePage(random), noise, somePage(random))[random.IntN(40):], 1+random.IntN(MaxRounds)
		hints := make([]Hint, random.IntN(1<<random.IntN(8)))
		for j := range hints {
			hints[j] = Hint{random.Uint32N(20), random.Uint32N(PickLimit) >> random.IntN(12)}
		}
		if i == 100 {
			c.next = 1 << 31 // as after 2 GiB of values
		}
		c.Load(value, rounds)
		got, used := c.Append(nil, hints)
		if want, wantUsed := plainHinted(value, rounds, hints); !bytes.Equal(got, want) || used != wantUsed {
			t.Fatalf("value %d, of %d bytes, differs", i, len(value))
		}
	}
}

func TestHintsGiveTheServersChoices(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	var server Compressor
	var c PglzCompressor
	for i := range 300 {
		page := somePage(random)
		want := server.Append(nil, page, PglzSigned+Method(i%2))
		c.Load(page, 1+i%MaxRounds)
		got, used := c.Append(nil, c.AppendHints(nil, want))
		// The last 3 bytes may be a match, which changes the last control byte too.
		if !used || !bytes.HasPrefix(got, want[:max(len(want)-1-8*3, 0)]) {
			t.Fatalf("page %d, of %d bytes, differs", i, len(page))
		}
	}
}

// plainLZ4 is LZ4 as docs/formats specifies it, with no short cuts.
func plainLZ4(src []byte) (out []byte) {
	n, table, done := len(src), map[uint64]int{}, 0
	try := func(at int) (earlier int, matches bool) {
		hash := uint64(le.Uint32(src[at:]) * 2654435761 >> 19)
		if n >= 65547 {
			hash = le.Uint64(src[at:]) << 24 * 889523592379 >> 52
		}
		earlier, table[hash] = table[hash], at
		return earlier, at-earlier <= 65535 && le.Uint32(src[at:]) == le.Uint32(src[earlier:])
	}
	search := func(at int) (int, int, bool) {
		for step, tries := 1, 64; at+step <= n-11; at, step, tries = at+step, tries>>6, tries+1 {
			if earlier, ok := try(at); ok {
				return at, earlier, true
			}
		}
		return 0, 0, false
	}
	for at, earlier, ok := search(1); ok; {
		for at > done && earlier > 0 && src[at-1] == src[earlier-1] {
			at, earlier = at-1, earlier-1
		}
		length := 0
		for at+length < n-5 && src[earlier+length] == src[at+length] {
			length++
		}
		out = appendLength(le.AppendUint16(appendLiterals(out, src[done:at], length-4), uint16(at-earlier)), length-4)
		if done = at + length; done > n-12 {
			break
		}
		try(done - 2)
		at = done
		if earlier, ok = try(at); !ok {
			at, earlier, ok = search(done + 1)
		}
	}
	return appendLiterals(out, src[done:], 0)
}

func TestLZ4EqualsItsSpecification(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	var c LZ4Compressor
	for i := range 300 {
		var value []byte
		for size := random.IntN(1 << random.IntN(19)); len(value) <= size; {
			value = append(value, somePage(random)...)
			for range random.IntN(1 << random.IntN(12)) {
				value = append(value, byte(random.Uint32()))
			}
			value = append(value, value[:random.IntN(min(len(value), 600))]...)
		}
		if !bytes.Equal(c.Append(nil, value, len(value)), plainLZ4(value)) {
			t.Fatalf("value %d, of %d bytes, differs", i, len(value))
		}
	}
}

func TestPrefixesDecompress(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	var c Compressor
	for range 300 {
		page := somePage(random)
		for _, method := range []Method{PglzSigned, LZ4} {
			image, limit := c.Append(nil, page, method), random.IntN(2*len(page))
			image = image[:random.IntN(len(image)+1)]
			measure, decompress, end := PglzPrefix, DecompressPglz, []byte(nil)
			if method == LZ4 {
				measure, decompress, end = LZ4Prefix, DecompressLZ4, []byte{0}
			}
			used, size := measure(image, limit)
			if got := make([]byte, size); size > limit || !decompress(got, append(image[:used], end...)) || !bytes.HasPrefix(page, got) {
				t.Fatalf("method %d: %d bytes do not give the first %d, within %d", method, used, size, limit)
			}
		}
	}
}
