package smallzstd

import (
	"math"
	"math/bits"
	"slices"
)

const (
	maxSymbols = 64
	maxStates  = 512
	// rare is the share that RFC 8878 calls "less than 1". Only predefined tables have it.
	rare = -1
)

// fseTable codes one number of the sequences. Every symbol has a share of its
// states, so it can code any later block. States count from 1<<log.
type fseTable struct {
	log     int
	shares  [maxSymbols]int   // with 1 for rare
	states  [maxStates]uint16 // grouped by symbol
	symbols [maxSymbols]struct {
		start     uint16 // of its group in states
		share     uint16
		threshold uint32 // added to a state, it has the number of bits to write in its high half
	}
}

func (t *fseTable) build(shares []int, log int) {
	t.log = log
	var owners [maxStates]uint8
	var filled [maxSymbols]uint16
	size := 1 << log
	spread, start := size, 0 // rare symbols own the states from spread on
	for symbol, share := range shares {
		if share == rare {
			spread--
			owners[spread], share = uint8(symbol), 1
		}
		width := log + 1 - bits.Len(uint(share))
		s := &t.symbols[symbol]
		s.start, s.share, s.threshold = uint16(start), uint16(share), uint32(width<<16-share<<width)
		t.shares[symbol] = share
		start += share
	}
	state := 0
	for symbol, share := range shares {
		for ; share > 0; state = (state + size/2 + size/8 + 3) % size {
			if state < spread {
				owners[state] = uint8(symbol)
				share--
			}
		}
	}
	for state, symbol := range owners[:size] {
		t.states[t.symbols[symbol].start+filled[symbol]] = uint16(size + state)
		filled[symbol]++
	}
}

func (t *fseTable) first(symbol uint8) uint32 { return uint32(t.states[t.symbols[symbol].start]) }

// step moves to a state of the symbol, and returns the bits with which the decoder finds its way back.
func (t *fseTable) step(state *uint32, symbol uint8) (value uint64, count uint) {
	s, old := &t.symbols[symbol%maxSymbols], *state
	width := (old + s.threshold) >> 16 % 32
	*state = uint32(t.states[(s.start+uint16(old>>width)-s.share)%maxStates])
	return uint64(old & (1<<width - 1)), uint(width)
}

func (t *fseTable) last(state uint32) (value uint64, count uint) {
	return uint64(state - 1<<t.log), uint(t.log)
}

// apportion appends each symbol's share of 1<<log states, which is at least 1. Some count must be positive.
func apportion(shares, counts []int, log int) []int {
	total, left := 0, 1<<log
	for _, count := range counts {
		total += count
	}
	for _, count := range counts {
		share := 1 + count*(1<<log-len(counts))/total
		shares, left = append(shares, share), left-share
	}
	// What rounding has left over goes where it saves the most.
	for ; left > 0; left-- {
		best := 0
		for i, count := range counts {
			if count*(2*shares[best]+1) > counts[best]*(2*shares[i]+1) {
				best = i
			}
		}
		shares[best]++
	}
	return shares
}

// cost returns the bits that a table spends on symbols with these counts.
func cost(counts, shares []int, log int) (sum float64) {
	for symbol, count := range counts {
		if count > 0 {
			sum += float64(count) * (float64(log) - math.Log2(float64(shares[symbol])))
		}
	}
	return sum
}

// describe returns the description of a table whose shares are all positive.
func describe(shares []int, log int) []byte {
	var buf [2*maxSymbols + wordSize]byte
	w, largest := bitWriter{}.add(uint64(log-5), 4), 1<<log+1
	for _, share := range shares {
		// The patterns that no value up to largest needs let the lowest values go with a bit less.
		value, width := share+1, bits.Len(uint(largest))
		switch spare := 1<<width - 1 - largest; {
		case value < spare:
			width--
		case value >= 1<<(width-1):
			value += spare
		}
		w = w.add(uint64(value), uint(width)).flush(buf[:])
		largest -= share
	}
	return slices.Clone(w.finish(buf[:]))
}

// bitWriter fills a buffer from the lowest bit up. It is passed by value, to stay
// in registers. It takes 56 bits between flushes, and a flush needs room for a word.
type bitWriter struct {
	size  int // of the whole bytes in the buffer
	bits  uint64
	count uint
}

func (w bitWriter) add(value uint64, count uint) bitWriter {
	return bitWriter{w.size, w.bits | value<<(w.count%64), w.count + count}
}

func (w bitWriter) flush(buf []byte) bitWriter {
	le.PutUint64(buf[w.size:], w.bits)
	return bitWriter{w.size + int(w.count/8), w.bits >> (w.count & 56), w.count % 8}
}

// finish pads the last byte with zeros.
func (w bitWriter) finish(buf []byte) []byte {
	w.flush(buf)
	return buf[:w.size+int(w.count+7)/8]
}
