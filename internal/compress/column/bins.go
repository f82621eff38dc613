package column

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// The bins operation splits each number into a token, which is entropy coded,
// and extra bits, which are stored as they are. The token holds the number's
// magnitude, its leading bits (as many as the precision says, after the first),
// and its lowest bit, which is the sign of a folded difference.

// maxBinned keeps a number's extra bits within what one unaligned word holds.
const (
	maxBinned    = 1<<58 - 1
	maxExtraBits = 56
	maxPrecision = 6
)

// binPrecision returns the finest precision, up to limit, at which the tokens
// of numbers up to highest fit a byte.
func binPrecision(highest uint64, limit uint) uint {
	for limit > 1 && 2<<limit*(bits.Len64(highest)-int(limit)) > 256 {
		limit--
	}
	return limit
}

func binOf(v uint64, precision uint) (token uint8, extraBits uint) {
	precision &= 7
	extraBits = uint(bits.Len64(v>>2>>precision)) & 63
	return uint8((uint64(extraBits)<<precision+v>>1>>extraBits)<<1 | v&1), extraBits
}

// bins codes values, less base, whose highest is then at most maxBinned.
func (e *Encoder) bins(values []uint64, base, highest uint64) {
	precision := binPrecision(highest, uint(min(bits.Len(uint(len(values)))/3, 4))+1)
	defer e.bytes.release(e.bytes.used)
	tokens := e.bytes.take(len(values))

	e.out = append(binary.AppendUvarint(append(e.out, intsBins), base), byte(precision))
	extra := e.bytes.take(7*len(values) + Slack)
	size := packBins(tokens, extra, values, base, precision)
	e.symbols(tokens)
	e.out = append(e.out, extra[:size]...)
}

func packBins(tokens, extra []byte, values []uint64, base uint64, precision uint) (size int) {
	var pending uint64
	var used uint
	tokens = tokens[:len(values)]
	for i, v := range values {
		v -= base
		token, n := binOf(v, precision)
		tokens[i] = token
		pending |= v >> 1 & (1<<n - 1) << (used & 7)
		used += n
		le.PutUint64(extra[size:], pending)
		size += int(used >> 3)
		pending >>= used & 56
		used &= 7
	}
	return size + int(used+7)>>3
}

func (d *Decoder) bins(dst []uint64) {
	base, precision := d.number(), uint(d.count(maxPrecision))
	defer d.symbols.release(d.symbols.used)
	tokens := d.symbols.take(len(dst))
	d.bytes(tokens)
	if d.failed {
		return
	}

	var lowest [256]uint64
	var extraBits [256]uint8
	for token := range uint(slices.Max(tokens)) + 1 {
		n := max(token>>1>>precision, 1) - 1
		if !d.require(n <= maxExtraBits) {
			return
		}
		lowest[token], extraBits[token] = base+uint64((token>>1-n<<precision)<<n<<1|token&1), uint8(n)
	}
	// Reading may run on into the payload's next bytes, but not past its slack.
	extra, position := d.in[:len(d.in)+Slack], uint(0)
	for i, token := range tokens {
		if position>>3 > uint(len(d.in)) {
			break
		}
		n := uint(extraBits[token]) & 63
		dst[i] = lowest[token] + le.Uint64(extra[position>>3:])>>(position&7)&(1<<n-1)<<1
		position += n
	}
	d.take(int(position+7) >> 3)
}
