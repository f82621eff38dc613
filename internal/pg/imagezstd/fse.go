package imagezstd

// Limits of the FSE tables.
const (
	maxSymbols = 64
	maxStates  = 512
	// rare is the share that RFC 8878 calls "less than 1". It takes one state.
	rare = -1
)

// An fseTable encodes symbols. A state is its number plus the number of states.
type fseTable struct {
	log     int
	states  [maxStates]uint16 // sorted by their symbols
	symbols [maxSymbols]struct {
		bits  uint32 // added to a state, its high half is how many bits to write
		base  uint16 // added to what is left of the state, it is the next one's index
		first uint16 // the index of the symbol's lowest state
	}
}

// build spreads the symbols over the states as a decoder does.
func (t *fseTable) build(shares []int, log int) {
	var symbolAt [maxStates]uint8
	var next [maxSymbols]uint16
	size := 1 << log
	t.log = log
	ordinary, index := size, 0 // the states from ordinary up are those of rare symbols
	for symbol, share := range shares {
		if share == rare {
			ordinary--
			symbolAt[ordinary], share = uint8(symbol), 1
		}
		s, most := &t.symbols[symbol], log-log2(max(share-1, 1))
		s.bits, s.base, s.first = uint32(most<<16-share<<most), uint16(index-share), uint16(index)
		next[symbol], index = uint16(index), index+share
	}
	at, step := 0, size>>1+size>>3+3
	for symbol, share := range shares {
		for range share {
			symbolAt[at&(maxStates-1)] = uint8(symbol)
			for at = (at + step) & (size - 1); at >= ordinary; {
				at = (at + step) & (size - 1)
			}
		}
	}
	for state, symbol := range symbolAt[:size] {
		t.states[next[symbol%maxSymbols]%maxStates] = uint16(size + state)
		next[symbol%maxSymbols]++
	}
}

// first returns the state in which the encoding starts, with the symbol that is decoded last.
func (t *fseTable) first(symbol uint8) uint32 { return uint32(t.states[t.symbols[symbol].first]) }

// encode moves to a state of the symbol, and returns the bits that lead back.
func (t *fseTable) encode(state *uint32, symbol uint8) (value uint64, count uint) {
	s, from := &t.symbols[symbol%maxSymbols], *state
	n := (from + s.bits) >> 16 & 31
	kept := from >> n
	*state = uint32(t.states[(uint16(kept)+s.base)%maxStates])
	return uint64(from - kept<<n), uint(n)
}

// final returns the bits with which a decoder starts.
func (t *fseTable) final(state uint32) (value uint64, count uint) {
	return uint64(state - 1<<t.log), uint(t.log)
}

// used cuts off the counts after the last symbol that occurs.
func used(counts []int) []int {
	for counts[len(counts)-1] == 0 {
		counts = counts[:len(counts)-1]
	}
	return counts
}

// tableLog raises the wanted accuracy of a table until each symbol is sure of a place.
func tableLog(wanted, total, symbols int) int {
	return max(wanted, 5, min(log2(total)+1, log2(symbols-1)+2))
}

// appendFitted builds t for counts of at least two symbols, and appends its description.
func (c *Compressor) appendFitted(dst []byte, t *fseTable, counts []int, total, log int) []byte {
	shares := make([]int, maxSymbols)[:len(counts)]
	if !roundShares(shares, counts, total, log) {
		apportionShares(shares, counts, total, log)
	}
	if c.version < V147 {
		for symbol, count := range counts {
			if count > 0 && count <= total>>log {
				shares[symbol] = rare
			}
		}
	}
	t.build(shares, log)

	w, left := bitWriter{buf: &c.stream}.add(uint64(log-5), 4), 1<<log
	for symbol := 0; left > 0; symbol++ {
		// Values up to left+1 are possible. The lowest ones take a bit less.
		value, width := shares[symbol]+1, log2(left+1)+1
		if narrow := 1<<width - 2 - left; value < narrow {
			width--
		} else if value >= 1<<(width-1) {
			value += narrow
		}
		w, left = w.add(uint64(value), uint(width)), left-max(shares[symbol], -shares[symbol])
		for zeros := 3; zeros == 3 && shares[symbol] == 0; w = w.add(uint64(zeros), 2) {
			for zeros = 0; zeros < 3 && shares[symbol+1] == 0; zeros++ {
				symbol++
			}
		}
		w = w.flush()
	}
	return append(dst, w.bytes()...)
}

// roundShares rounds each share by itself, and lets the largest absorb the error.
// It fails if that would take half of the largest.
func roundShares(shares, counts []int, total, log int) bool {
	// A small share is rounded up if its fraction, in 2^-20, is above these.
	roundUp := [...]uint64{0, 473195, 504333, 520860, 550000, 700000, 750000, 830000}
	point, unit := 62-log, 1<<62/uint64(total)
	left, largest := 1<<log, 0
	for symbol, count := range counts {
		share := min(count, 1)
		if count > total>>log {
			exact := uint64(count) * unit
			if share = int(exact >> point); share < len(roundUp) && exact&(1<<point-1) > roundUp[share]<<(point-20) {
				share++
			}
		}
		if shares[symbol], left = share, left-share; share > shares[largest] {
			largest = symbol
		}
	}
	ok := -left < shares[largest]/2
	shares[largest] += left
	return ok
}

// apportionShares gives each infrequent symbol one state, and divides the rest by running
// sums. A table has at least twice as many states as symbols, so no share comes out as 0.
func apportionShares(shares, counts []int, total, log int) {
	clear(shares)
	left := 1 << log
	giveOne := func() (limit int) {
		limit = 3 * total / (2 * left)
		for symbol, count := range counts {
			if count > 0 && count <= limit && shares[symbol] == 0 {
				shares[symbol], left, total = 1, left-1, total-count
			}
		}
		return limit
	}
	if limit := giveOne(); total/left > limit {
		giveOne()
	}
	point := 62 - log
	sum := uint64(1)<<(point-1) - 1
	unit := (uint64(left)<<point + sum) / uint64(total)
	for symbol, count := range counts {
		if shares[symbol] == 0 {
			before := sum >> point
			sum += uint64(count) * unit
			shares[symbol] = int(sum>>point - before)
		}
	}
}
