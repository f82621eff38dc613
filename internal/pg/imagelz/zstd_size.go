package imagelz

import (
	"math"
	"math/bits"

	"github.com/klauspost/compress/fse"
	"github.com/klauspost/compress/huff0"
)

// ZstdSizer predicts the size of what libzstd's default level makes of a page. It
// finds the matches that libzstd finds, and estimates their coding. Go's encoder
// differs by up to 5% on index pages. The zero value is ready to use.
//
// Nothing that reaches disk depends on it.
type ZstdSizer struct {
	words       Compressor // holds the input
	long, short [2 * MaxSize]uint16
	longBits    int

	literals                     []byte
	runCodes, lengths, distances []byte
	extraBits                    int

	huffman huff0.Scratch
	fse     fse.Scratch
}

// Size returns the size of the frame for src, of at most MaxSize bytes.
func (z *ZstdSizer) Size(src []byte) int {
	const magicAndBlockHeader, sequencesHeader = 4 + 3, 2
	frameHeader := 2 + min(len(src)/256, 1)
	z.parse(src)
	block := z.literalsSize() + 1
	if len(z.lengths) > 0 {
		coded := float64(z.extraBits) + z.codeBits(z.runCodes, runTable, 9) +
			z.codeBits(z.lengths, lengthTable, 9) + z.codeBits(z.distances, distanceTable, 8)
		block += sequencesHeader - 1 + min(len(z.lengths)/128, 1) + int(coded)/8 + 1
	}
	if block >= len(src)-leastGain(len(src)) {
		block = len(src)
	}
	return magicAndBlockHeader + frameHeader + block
}

// leastGain is what libzstd wants to save before it stores size bytes compressed.
func leastGain(size int) int { return size>>6 + 2 }

const (
	zstdMinMatch  = 4
	zstdLongMatch = 8
	// repeated is the distance code of a match that reuses an earlier distance. Others have 3 added.
	repeated = 1
)

func (z *ZstdSizer) longSlot(at int) *uint16 {
	return &z.long[z.words.word(at)*0xCF1BBCDCB7A56463>>(64-z.longBits)]
}

func (z *ZstdSizer) shortSlot(at int) *uint16 {
	return &z.short[uint32(z.words.word(at))*2654435761>>(32-z.longBits+1)]
}

// parse follows the strategy "double fast": a table of 8-byte strings, and one of 4-byte ones.
func (z *ZstdSizer) parse(src []byte) {
	copy(z.words.input[:], src)
	z.longBits = max(6, bits.Len(uint(len(src)-1))) + 1
	clear(z.long[:])
	clear(z.short[:])
	z.literals, z.runCodes, z.lengths, z.distances, z.extraBits = z.literals[:0], z.runCodes[:0], z.lengths[:0], z.distances[:0], 0

	// Position 0 stands for an empty slot, and distance 0 for none.
	match := func(earlier, at int) int {
		if earlier <= 0 || earlier >= at {
			return 0
		}
		return z.words.matchLength(earlier, at, len(src)-at)
	}
	done, limit, latest, older := 0, len(src)-zstdLongMatch, 1, 0
	for at := 1; at < limit; {
		step := 1 + (at-done)>>8
		found, long, short := at, int(*z.longSlot(at)), int(*z.shortSlot(at))
		*z.longSlot(at), *z.shortSlot(at) = uint16(at), uint16(at)

		length := match(at+1-latest, at+1)
		if length >= zstdMinMatch {
			at++
			z.addSequence(src[done:at], length, repeated)
		} else {
			earlier, next := long, at+step
			if length = match(long, at); length < zstdLongMatch {
				if earlier, length = short, match(short, at); length < zstdMinMatch {
					at = next
					continue
				}
				if n := match(int(*z.longSlot(next)), next); n >= zstdLongMatch && n > length {
					at, earlier, length = next, int(*z.longSlot(next)), n
				}
			}
			for at > done && earlier > 0 && src[at-1] == src[earlier-1] {
				at, earlier, length = at-1, earlier-1, length+1
			}
			*z.longSlot(next), latest, older = uint16(next), at-earlier, latest
			z.addSequence(src[done:at], length, latest+3)
		}

		at += length
		*z.longSlot(found + 2), *z.shortSlot(found + 2) = uint16(found+2), uint16(found+2)
		*z.longSlot(at - 2), *z.shortSlot(at - 1) = uint16(at-2), uint16(at-1)
		for ; at <= limit; at += length {
			if length = match(at-older, at); length < zstdMinMatch {
				break
			}
			*z.longSlot(at), *z.shortSlot(at), latest, older = uint16(at), uint16(at), older, latest
			z.addSequence(nil, length, repeated)
		}
		done = at
	}
	z.literals = append(z.literals, src[done:]...)
}

// From RFC 8878, a digit for each code: the extra bits of those that have any, and
// the shares of the predefined tables.
const (
	runExtra      = "1111223346789:;<="
	lengthExtra   = "11112233445789:;<="
	runTable      = "432222222222211122222222232111111111"
	lengthTable   = "14322222211111111111111111111111111111111111111111111"
	distanceTable = "11111122211111111111111111111"
)

func (z *ZstdSizer) addSequence(literals []byte, length, distance int) {
	distanceCode := bits.Len(uint(distance)) - 1
	z.extraBits += distanceCode
	z.literals, z.distances = append(z.literals, literals...), append(z.distances, byte(distanceCode))
	z.runCodes = append(z.runCodes, z.code(len(literals), 16, runExtra))
	z.lengths = append(z.lengths, z.code(length-3, 32, lengthExtra))
}

// code returns the code of a value, and counts its extra bits. Values below direct are their own codes.
func (z *ZstdSizer) code(value, direct int, extra string) byte {
	if value < direct {
		return byte(value)
	}
	i := 0
	for value -= direct; value >= 1<<(extra[i]-'0'); i++ {
		value -= 1 << (extra[i] - '0')
	}
	z.extraBits += int(extra[i] - '0')
	return byte(direct + i)
}

func (z *ZstdSizer) literalsSize() int {
	const fewestCoded, fewestInFourStreams = 64, 256
	n := len(z.literals)
	compress := huff0.Compress4X
	if n < fewestInFourStreams {
		compress = huff0.Compress1X
	}
	z.huffman.Reuse = huff0.ReusePolicyNone
	if coded, _, err := compress(z.literals, &z.huffman); n >= fewestCoded && err == nil && len(coded) < n-leastGain(n) {
		return 3 + min(n/1024, 1) + len(coded)
	}
	return 1 + min(n/32, 1) + min(n/4096, 1) + n
}

// codeBits estimates a list of codes. A short one is coded with the predefined table.
func (z *ZstdSizer) codeBits(codes []byte, table string, mostTableBits uint8) float64 {
	var shares, spent float64
	for _, share := range table {
		shares += float64(share - '0')
	}
	same := true
	for _, code := range codes {
		spent += math.Log2(shares / float64(table[code]-'0'))
		same = same && code == codes[0]
	}
	if same && len(codes) > 2 {
		return 8
	}
	if float64(len(codes)) >= shares {
		z.fse.TableLog = mostTableBits
		if coded, err := fse.Compress(codes, &z.fse); err == nil {
			return float64(8 * (len(coded) - 1)) // it has one state more than zstd
		}
	}
	return spent
}
