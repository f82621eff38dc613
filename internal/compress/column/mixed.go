package column

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/compress/mix"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// This file has the two operations that code with package mix, and decides which blocks get them.

// minMixed is the size of code below which a column is too short to learn from.
const minMixed = 160

// openedPerStep is about how many bytes a decoder compresses again in the time of one step.
const openedPerStep = 8

// mixBlocks codes blocks again with mixing, and keeps those that gain the most for the
// steps that a decoder must take, up to s.MixSteps.
func (s *Set) mixBlocks(own *Encoder, workers *workers.Pool[Encoder]) error {
	type trial struct {
		block
		plain *block
		steps int
	}
	var trials []trial
	left := s.MixSteps
	for i, b := range s.blocks {
		left -= b.mixable.opened / openedPerStep
		if b.mixable.symbols > 0 {
			trials = append(trials, trial{block: b, plain: &s.blocks[i]})
		}
	}
	// What costs the most for each symbol is likely to gain the most.
	slices.SortStableFunc(trials, func(a, b trial) int {
		return cmp.Compare(b.mixable.coded*a.mixable.symbols, a.mixable.coded*b.mixable.symbols)
	})
	symbols := 0
	trials = slices.DeleteFunc(trials, func(t trial) bool {
		tooMany := symbols+t.mixable.symbols > 3*left/2
		if !tooMany {
			symbols += t.mixable.symbols
		}
		return tooMany
	})
	err := workers.Each(own, len(trials), func(e *Encoder, i int) error {
		t := &trials[i]
		e.Extended, e.mixing, e.mixer.Steps = true, true, 0
		defer func() { e.mixing = false }()
		e.block(&t.block, s.pieces[t.firstPiece:])
		t.steps = max(e.mixer.Steps, 1)
		return nil
	})
	gain := func(t trial) int { return len(t.plain.coded) - len(t.coded) }
	slices.SortStableFunc(trials, func(a, b trial) int { return cmp.Compare(gain(b)*a.steps, gain(a)*b.steps) })
	for _, t := range trials {
		if gain(t) > 0 && t.steps <= left {
			t.plain.coded, left = t.coded, left-t.steps
		}
	}
	return err
}

// mixable sums up the columns of a block that mixing may shrink.
type mixable struct {
	symbols, coded int
	opened         int // bytes that the decoder must compress again, which leaves it less time
}

// tryMixing is told of count symbols that were coded since start. It lets alternative code
// them again if the block is being mixed, and keeps that if it is worth the decoder's time.
func (e *Encoder) tryMixing(start, count int, alternative func()) {
	const stepsPerByte = 128
	end, steps := len(e.out), e.mixer.Steps
	if size := end - start; size < minMixed || size*stepsPerByte < 4*count {
		return
	} else if !e.mixing {
		e.mixable.symbols += count
		e.mixable.coded += size
		return
	}
	if alternative(); len(e.out)-end+(e.mixer.Steps-steps)/stepsPerByte < end-start {
		end, steps = start+copy(e.out[start:], e.out[end:]), e.mixer.Steps
	}
	e.out, e.mixer.Steps = e.out[:end], steps
}

// rowText is text for the bytes of rows.
func (e *Encoder) rowText(joined []byte, zstd *general.ZstdBlocks) {
	start := len(e.out)
	e.text(joined, zstd)
	if 10*(len(e.out)-start) > 9*len(joined) {
		return // compressed already, or random
	}
	e.tryMixing(start, len(joined), func() {
		e.mixer.Encode(e.joined[:0], joined)
		e.mixer.Text(joined)
		e.joined = e.mixer.Finish()
		e.codedBytes(bytesMixed, e.joined)
	})
}

func (d *Decoder) mixedBytes(dst, coded []byte) {
	if d.require(d.Extended && d.mixer.Decode(coded, len(dst))) {
		d.mixer.Text(dst)
	}
}

// maxLearntBits is the most extra bits of a number that can be predicted.
const maxLearntBits = 12

// mixedInts tries to improve on the code since start of values.
func (e *Encoder) mixedInts(start int, values []uint64, base, highest uint64) {
	precision := uint(maxPrecision)
	if highest >= 256 {
		precision = binPrecision(highest, 3)
	}
	// Dictionary indexes and the like gain from having all their bits predicted. Measurements do not.
	for _, learnt := range [...]uint{0, maxLearntBits} {
		e.tryMixing(start, len(values), func() {
			defer e.bytes.release(e.bytes.used)
			tokens := e.bytes.take(len(values))
			for i, v := range values {
				tokens[i], _ = binOf(v-base, precision)
			}
			e.mixer.Encode(e.joined[:0], tokens)
			mixNumbers(&e.mixer, values, base, precision, learnt)
			e.joined = e.mixer.Finish()
			e.op(intsMixed, base, uint64(precision), uint64(learnt), uint64(len(e.joined)))
			e.out = append(e.out, e.joined...)
		})
		if !e.mixing || highest < 256 || highest >= 1<<18 {
			return
		}
	}
}

func (d *Decoder) mixedInts(dst []uint64) {
	base, precision, learnt := d.number(), d.count(maxPrecision), d.count(maxLearntBits)
	if coded := d.take(d.count(len(d.in))); d.require(d.Extended && d.mixer.Decode(coded, len(dst))) {
		d.require(mixNumbers(&d.mixer, dst, base, uint(precision), uint(learnt)))
	}
}

// mixNumbers codes values in either direction, as the tokens and extra bits of the bins operation.
func mixNumbers(c *mix.Coder, values []uint64, base uint64, precision, learnt uint) bool {
	var recent, tokens, scale uint64 // recent has 16 bits of each of the last numbers
	var hashed mix.Contexts
	for i, v := range values {
		contexts := [...]uint64{0, scale >> 3, tokens & 0xF0, tokens & 0xF8F8F8, recent & 0xFFFF, recent & 0xFFFFFFFF}
		for k, context := range &contexts {
			hashed[k] = mix.Hash(uint64(k), context)
		}
		token, _ := binOf(v-base, precision)
		token = c.Symbol(&hashed, token)
		n := max(uint(token)>>1>>precision, 1) - 1
		if n > maxExtraBits {
			return false
		}
		half, known := (v-base)>>1, uint64(uint(token)>>1-n<<precision)
		for end := n - min(n, learnt); n > end; {
			for k, context := range &contexts {
				hashed[k] = mix.Hash(uint64(k), context+(known<<8|uint64(token))*0x100000001B3)
			}
			size := min(n-end, 3)
			n -= size
			known = known<<size | uint64(c.Digit(&hashed, 255, uint32(half>>n&(1<<size-1))))
		}
		v = (known<<n|c.Bits(half, n))<<1 | uint64(token&1)
		values[i] = base + v
		recent, tokens, scale = recent<<16|v&0xFFFF, tokens<<8|uint64(token), scale-scale>>2+uint64(8*bits.Len64(v))
	}
	return true
}
