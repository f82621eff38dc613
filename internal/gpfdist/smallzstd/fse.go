package smallzstd

import (
	"math/bits"
	"slices"
)

const (
	// symbols is the power of two above the highest code.
	symbols   = 64
	maxStates = 1 << 9
)

// fseTable codes one kind of symbol by finite state entropy (4.1). A state is
// kept with 1<<log added to it.
type fseTable struct {
	// counts is of the symbols to be coded; build clears it.
	counts [symbols]int32
	log    uint8
	// states has those of each symbol together, in order.
	states  [maxStates]uint16
	symbols [symbols]fseSymbol
}

type fseSymbol struct {
	// sizeBias, added to a state, has from bit 16 up how many bits that state sheds.
	sizeBias uint32
	// base, added to what then remains, is the next state's place in states. first is the lowest such place.
	base, first uint16
}

// build makes a table of 1<<log states for counts, and appends its description.
func (t *fseTable) build(dst []byte, log uint8, scratch *buffer) []byte {
	t.log = log
	shares := t.shares()
	size := uint(1) << log
	var owner [maxStates]uint8
	var next [symbols]uint16
	var state uint
	var first uint16
	for symbol, share := range shares {
		if share == 0 {
			continue
		}
		for range share {
			owner[state] = uint8(symbol)
			state = (state + size>>1 + size>>3 + 3) & (size - 1)
		}
		most := uint32(log) + 1 - uint32(bits.Len32(uint32(share-1)|1))
		t.symbols[symbol] = fseSymbol{most<<16 - uint32(share)<<most, first - uint16(share), first}
		next[symbol], first = first, first+uint16(share)
	}
	for state, symbol := range owner[:size] {
		t.states[next[symbol]] = uint16(size) + uint16(state)
		next[symbol]++
	}
	return t.describe(dst, shares[:], scratch)
}

// shares divides the states among the symbols, by their counts.
func (t *fseTable) shares() (shares [symbols]int32) {
	// A table needs at least two symbols.
	t.counts[0]++
	t.counts[1]++
	var total int32
	for _, count := range t.counts {
		total += count
	}
	spare := int32(1) << t.log
	for symbol, count := range t.counts {
		if count > 0 {
			shares[symbol] = max((count<<t.log+total/2)/total, 1)
			spare -= shares[symbol]
		}
	}
	clear(t.counts[:])
	// The errors of rounding matter least to the largest shares.
	for spare != 0 {
		largest := &shares[slices.Index(shares[:], slices.Max(shares[:]))]
		change := max(spare, -1-*largest/16)
		*largest, spare = *largest+change, spare-change
	}
	return shares
}

// describe appends the shares (4.1.1). Each takes as few bits as the states that remain allow.
func (t *fseTable) describe(dst []byte, shares []int32, scratch *buffer) []byte {
	w := bitWriter{}.add(uint64(t.log-5), 4)
	for remaining := int32(1) << t.log; remaining > 0; {
		share, size := shares[0], uint8(bits.Len32(uint32(remaining+1)))
		value, short := share+1, 1<<size-2-remaining
		switch {
		case value < short:
			size--
		case value >= 1<<(size-1):
			value += short
		}
		w, shares, remaining = w.add(uint64(value), size), shares[1:], remaining-share
		if share == 0 {
			zeros := slices.IndexFunc(shares, func(share int32) bool { return share > 0 })
			for shares = shares[zeros:]; zeros >= 0; zeros -= 3 {
				w = w.add(uint64(min(zeros, 3)), 2).flush(scratch)
			}
		}
		w = w.flush(scratch)
	}
	return append(dst, w.close(scratch)...)
}

// start returns a state for the symbol that is decoded last.
func (t *fseTable) start(symbol uint8) uint32 {
	return uint32(t.states[t.symbols[symbol].first])
}

// encode moves to a state of symbol, and writes the bits that lead back.
func (t *fseTable) encode(w bitWriter, state uint32, symbol uint8) (bitWriter, uint32) {
	s := &t.symbols[symbol%symbols]
	size := (state + s.sizeBias) >> 16 & 31
	rest := state >> size
	return w.add(uint64(state-rest<<size), uint8(size)), uint32(t.states[(uint16(rest)+s.base)%maxStates])
}
