package smallzstd

import (
	"math/bits"
	"slices"
)

const (
	// maxSymbols is the power of two above the highest code.
	maxSymbols = 64
	maxStates  = 512
	// rare is the share that RFC 8878 calls "less than 1". Only predefined tables have it.
	rare = -1
)

// distribution divides 1<<log states among the symbols. At least two have a share (4.1.1).
type distribution struct {
	log    int
	shares [maxSymbols]int
}

// apportion gives a share to each symbol that was counted, and at least least, which
// is 0 or 1, to the others. Some count must be positive.
func apportion(counts []int, log, least int) distribution {
	d := distribution{log: log}
	total, spare := 0, 1<<log
	for symbol, count := range counts {
		d.shares[symbol] = max(least, min(count, 1))
		total, spare = total+count, spare-d.shares[symbol]
	}
	shares, left := d.shares[:len(counts)], spare
	for symbol, count := range counts {
		more := count * spare / total
		shares[symbol], left = shares[symbol]+more, left-more
	}
	// What rounding has left over goes where it saves the most.
	for ; left > 0; left-- {
		best, bestCount, bestWeight := 0, 0, 1
		for symbol, count := range counts {
			if weight := 2*shares[symbol] + 1; count*bestWeight > bestCount*weight {
				best, bestCount, bestWeight = symbol, count, weight
			}
		}
		shares[best]++
	}
	return d
}

// describe returns the description (4.1.1), in buf. No share may be rare.
func (d *distribution) describe(buf *bitBuffer) []byte {
	w, shares := bitWriter{}.add(uint64(d.log-5), 4), d.shares[:]
	for largest := 1<<d.log + 1; largest > 1; {
		// The patterns that no value up to largest needs let the lowest values go with a bit less.
		share, width := shares[0], bits.Len(uint(largest))
		value := share + 1
		switch spare := 1<<width - 1 - largest; {
		case value < spare:
			width--
		case value >= 1<<(width-1):
			value += spare
		}
		w, shares, largest = w.add(uint64(value), uint8(width)).flush(buf), shares[1:], largest-share
		if share == 0 { // the count of further zeros follows, up to 3 at a time
			zeros := slices.IndexFunc(shares, func(share int) bool { return share > 0 })
			for shares = shares[zeros:]; zeros >= 0; zeros -= 3 {
				w = w.add(uint64(min(zeros, 3)), 2).flush(buf)
			}
		}
	}
	return w.finish(buf)
}

// fseTable codes the symbols that have a share, by finite state entropy (4.1). States count from 1<<log.
type fseTable struct {
	distribution
	states  [maxStates]uint16 // grouped by symbol
	symbols [maxSymbols]fseSymbol
}

type fseSymbol struct {
	threshold uint32 // added to a state, it has the number of bits to write in its high half
	base      uint16 // added to the rest of that state, it is the next state's place in states
	start     uint16 // of the symbol's group in states
}

func (t *fseTable) build(d distribution) {
	t.distribution = d
	var owners [maxStates]uint8
	var next [maxSymbols]uint16
	size := 1 << d.log
	spread, start := size, 0 // rare symbols own the states from spread on
	for symbol, share := range d.shares {
		if share == rare {
			spread--
			owners[spread], share = uint8(symbol), 1
		}
		width := d.log + 1 - bits.Len(uint(share))
		t.symbols[symbol] = fseSymbol{uint32(width<<16 - share<<width), uint16(start - share), uint16(start)}
		next[symbol], start = uint16(start), start+share
	}
	state := 0
	for symbol, share := range d.shares {
		for ; share > 0; state = (state + size>>1 + size>>3 + 3) & (size - 1) {
			if state < spread {
				owners[state] = uint8(symbol)
				share--
			}
		}
	}
	for state, symbol := range owners[:size] {
		t.states[next[symbol]] = uint16(size + state)
		next[symbol]++
	}
}

// first returns a state of the symbol that is decoded last.
func (t *fseTable) first(symbol uint8) uint32 { return uint32(t.states[t.symbols[symbol].start]) }

// step moves to a state of the symbol, and writes the bits with which the decoder finds its way back.
func (t *fseTable) step(w bitWriter, state uint32, symbol uint8) (bitWriter, uint32) {
	s := &t.symbols[symbol%maxSymbols]
	width := (state + s.threshold) >> 16 % 32
	rest := state >> width
	return w.add(uint64(state-rest<<width), uint8(width)), uint32(t.states[(uint16(rest)+s.base)%maxStates])
}
