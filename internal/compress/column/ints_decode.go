package column

import "github.com/pgcinch/pgcinch/internal/sys/simd"

// ints fills dst with numbers of width bytes. In a damaged column they may be
// anything, so whoever uses them as lengths or indexes checks them.
func (d *Decoder) ints(dst []uint64, width, depth int) {
	if len(dst) == 0 || !d.require(depth <= maxDepth) {
		return
	}
	defer d.words.release(d.words.used)
	depth++
	switch d.byte() {
	case intsConstant:
		simd.Fill(dst, d.number())
	case intsRaw:
		d.raw(dst, width)
	case intsBytes:
		d.byteInts(dst)
	case intsBins:
		d.bins(dst)
	case intsScale:
		base, step := d.number(), d.number()
		d.ints(dst, width, depth)
		for i, v := range dst {
			dst[i] = base + v*step
		}
	case intsDelta:
		d.delta(dst, width, depth)
	case intsSplit:
		d.split(dst, width, depth)
	case intsDictionary:
		d.dictionary(dst, width, depth)
	case intsSparse:
		d.sparse(dst, width, depth)
	case intsRuns:
		d.runs(dst, width, depth)
	case intsMixed:
		d.mixedInts(dst)
	case intsSigned:
		if d.require(d.Extended) {
			d.signed(dst, width, depth)
		}
	case intsDecimal:
		if d.require(d.Extended && (width == 4 || width == 8)) {
			d.decimal(dst, width, depth)
		}
	default:
		d.failed = true
	}
}

// newInts decodes n numbers into scratch memory.
func (d *Decoder) newInts(n, width, depth int) []uint64 {
	values := d.words.take(n)
	d.ints(values, width, depth)
	return values
}

func (d *Decoder) raw(dst []uint64, width int) {
	if raw := d.take(len(dst) * width); !d.failed {
		raw = raw[:len(raw)+Slack]
		for i := range dst {
			dst[i] = le.Uint64(raw[i*width:]) & widthMask(width)
		}
	}
}

func (d *Decoder) byteInts(dst []uint64) {
	defer d.symbols.release(d.symbols.used)
	base, symbols := d.number(), d.symbols.take(len(dst))
	d.bytes(symbols)
	simd.Widen8(dst, symbols, base)
}

func (d *Decoder) delta(dst []uint64, width, depth int) {
	v, mask := d.number(), widthMask(width)
	dst[0] = v
	rest := dst[1:]
	d.ints(rest, width, depth)
	for i, folded := range rest {
		v += folded>>1 ^ -(folded & 1)
		rest[i] = v & mask
	}
}

func (d *Decoder) split(dst []uint64, width, depth int) {
	low := d.count(width - 1)
	if !d.require(low > 0) {
		return
	}
	d.ints(dst, low, depth)
	shift := 8 * uint(low) & 63
	for i, high := range d.newInts(len(dst), width-low, depth) {
		dst[i] |= high << shift
	}
}

func (d *Decoder) dictionary(dst []uint64, width, depth int) {
	entries := d.newInts(d.count(len(dst)), width, depth)
	d.ints(dst, indexWidth, depth)
	for i, index := range dst {
		if index >= uint64(len(entries)) {
			d.failed = true
			return
		}
		dst[i] = entries[index]
	}
}

func (d *Decoder) sparse(dst []uint64, width, depth int) {
	simd.Fill(dst, d.number())
	gaps := d.newInts(d.count(len(dst)), indexWidth, depth)
	for i, v := range d.newInts(len(gaps), width, depth) {
		if gaps[i] >= uint64(len(dst)) {
			d.failed = true
			return
		}
		dst[gaps[i]] = v
		dst = dst[gaps[i]+1:]
	}
}

func (d *Decoder) runs(dst []uint64, width, depth int) {
	n := d.count(len(dst))
	if !d.require(n > 0) {
		return
	}
	gaps := d.newInts(n-1, indexWidth, depth)
	values := d.newInts(n, width, depth)
	for i, gap := range gaps {
		if gap >= uint64(len(dst)-1) {
			d.failed = true
			return
		}
		simd.Fill(dst[:gap+1], values[i])
		dst = dst[gap+1:]
	}
	simd.Fill(dst, values[n-1])
}
