package smallzstd

import "math/bits"

const (
	// A match is looked up by its first word in the long table, and failing that by its first minMatch bytes.
	wordSize = 8
	minMatch = 4
	longLog  = 15
	shortLog = 14
	// skipLog sets how soon the search speeds up in data without matches.
	skipLog = 7

	// A match is taken if it is cheaper than its literals. These are about the
	// bits of a literal, and of a sequence without its offset.
	literalBits, sequenceBits = 6, 14

	positionMask = 1<<WindowLog - 1
)

// matcher splits blocks into literals and matches.
type matcher struct {
	history []byte // at most a window, so every offset within it is allowed
	// A slot holds a position in history, and above it more bits of the hash.
	// Those rule out most false candidates without a look at the history.
	long    [1 << longLog]uint32
	short   [1 << shortLog]uint32
	repeats [3]int // the latest offsets, as the decoder has them

	literals  []byte
	sequences []sequence
}

func (m *matcher) reset() {
	m.forget()
	m.repeats = [3]int{1, 4, 8}
}

func (m *matcher) forget() {
	m.history = m.history[:0]
	clear(m.long[:])
	clear(m.short[:])
}

// enter puts a position in the slot of key. It returns the position that was there, with
// bits above positionMask if that had another key.
func enter(table []uint32, log int, key uint64, at int) int {
	hash := key * 0x9E3779B185EBCA87
	slot, check := &table[hash>>(64-log)], uint32(hash>>(32-log))&^positionMask
	old := *slot ^ check
	*slot = check | uint32(at)
	return int(old)
}

func (m *matcher) enterLong(word uint64, at int) int { return enter(m.long[:], longLog, word, at) }

func (m *matcher) enterShort(word uint64, at int) int {
	return enter(m.short[:], shortLog, word<<(64-8*minMatch), at)
}

// parse adds a block to the history. Its results are valid until the next call.
func (m *matcher) parse(block []byte) ([]byte, []sequence) {
	if len(m.history)+len(block) > 1<<WindowLog {
		m.forget()
	}
	done := len(m.history)
	m.history = append(m.history, block...)
	m.literals, m.sequences = m.literals[:0], m.sequences[:0]
	h := m.history
	last := len(h) - wordSize - 1 // a word can be read here and at the next position
	for at := done; at <= last; {
		word := le.Uint64(h[at:])
		long, short := m.enterLong(word, at), m.enterShort(word, at)
		var from int
		switch repeat := at + 1 - m.repeats[0]; {
		case repeat >= 0 && le.Uint32(h[repeat:]) == uint32(word>>8):
			at, from = at+1, repeat
		case long < at && le.Uint32(h[long:]) == uint32(word):
			from = long
		case short < at && le.Uint32(h[short:]) == uint32(word):
			from = short
			next := le.Uint64(h[at+1:])
			if long = m.enterLong(next, at+1); long <= at && le.Uint32(h[long:]) == uint32(next) {
				at, from = at+1, long
			}
		default:
			at += 1 + (at-done)>>skipLog
			continue
		}
		found, end := at, at+minMatch+commonPrefix(h[at+minMatch:], h[from+minMatch:])
		for at > done && from > 0 && h[at-1] == h[from-1] {
			at, from = at-1, from-1
		}
		if offset := at - from; literalBits*(end-at) < sequenceBits+bits.Len(uint(offset)) && offset != m.repeats[0] {
			at = found + 1
			continue
		}
		m.literals = append(m.literals, h[done:at]...)
		m.sequences = append(m.sequences, newSequence(at-done, end-at, m.offsetValue(at-from, at > done)))
		if end <= last {
			m.enterLong(le.Uint64(h[found+1:]), found+1)
			m.enterShort(le.Uint64(h[found+2:]), found+2)
			m.enterLong(le.Uint64(h[end-2:]), end-2)
			m.enterShort(le.Uint64(h[end-1:]), end-1)
		}
		at, done = end, end
	}
	m.literals = append(m.literals, h[done:]...)
	return m.literals, m.sequences
}

// commonPrefix needs b to be at least as long as a.
func commonPrefix(a, b []byte) (n int) {
	for ; n+wordSize <= len(a); n += wordSize {
		if diff := le.Uint64(a[n:]) ^ le.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < len(a) && a[n] == b[n] {
		n++
	}
	return n
}

// offsetValue returns what stands for an offset in a sequence, and makes it the latest.
func (m *matcher) offsetValue(offset int, afterLiterals bool) int {
	r, first := &m.repeats, 0 // without literals, the values start at the second latest offset
	if afterLiterals {
		if first = 1; offset == r[0] {
			return 1
		}
	}
	value := offset + 3
	switch offset {
	case r[1]:
		r[0], r[1] = offset, r[0]
		return first + 1
	case r[2]:
		value = first + 2
	}
	r[0], r[1], r[2] = offset, r[0], r[1]
	return value
}
