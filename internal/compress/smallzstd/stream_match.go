package smallzstd

import "math/bits"

const (
	// A match is looked up by its first word in the long table, and failing that by its first minMatch bytes.
	longLog  = 15
	shortLog = 14
	// skipLog sets how soon the search speeds up in data without matches.
	skipLog = 7

	positionMask = 1<<WindowLog - 1
	// checkMask leaves out the top bit, so that a slot is positive even as an int of 32 bits.
	checkMask = 1<<31 - 1 - positionMask
)

// streamMatcher splits blocks into literals and matches. Its arrays have room to spare at
// their ends, and masked indexes need no bounds checks.
type streamMatcher struct {
	history [1<<WindowLog + copyStep]byte
	size    int // of the history: at most a window, so every offset within it is allowed
	// A slot holds a position in history, and above it more bits of the hash.
	// Those rule out most false candidates without a look at the history.
	long    [1 << longLog]uint32
	short   [1 << shortLog]uint32
	repeats [3]int // the latest offsets, as the decoder has them

	literals  [maxBlock + copyStep]byte
	sequences [maxSequences]sequence
}

func (m *streamMatcher) reset() {
	m.forget()
	m.repeats = [3]int{1, 4, 8}
}

func (m *streamMatcher) forget() {
	m.size = 0
	clear(m.long[:])
	clear(m.short[:])
}

func (m *streamMatcher) word(at int) uint64 {
	at &= positionMask
	return le.Uint64(m.history[at : at+wordSize])
}

// enter puts a position in the slot of key. It returns the position that was there, with
// bits above positionMask if that had another key.
func enter(table []uint32, log int, key uint64, at int) int {
	hash := key * 0x9E3779B185EBCA87
	slot, check := &table[hash>>(64-log)], uint32(hash>>(32-log))&checkMask
	old := *slot ^ check
	*slot = check | uint32(at)
	return int(old)
}

func (m *streamMatcher) enterLong(word uint64, at int) int {
	return enter(m.long[:], longLog, word, at)
}

func (m *streamMatcher) enterShort(word uint64, at int) int {
	return enter(m.short[:], shortLog, word<<(64-8*minMatch), at)
}

// parse adds a block to the history. Its results are valid until the next call.
func (m *streamMatcher) parse(block []byte) ([]byte, []sequence) {
	if m.size+len(block) > 1<<WindowLog {
		m.forget()
	}
	done := m.size
	m.size += copy(m.history[done:], block)
	var literals, sequences int
	last := m.size - wordSize - 1 // a word can be read here and at the next position
	for at := done; at <= last; {
		word := m.word(at)
		long, short := m.enterLong(word, at), m.enterShort(word, at)
		from := at + 1 - m.repeats[0]
		switch {
		case at == done && at >= m.repeats[1] && uint32(m.word(at-m.repeats[1])) == uint32(word):
			from = at - m.repeats[1] // rows of a fixed size often alternate between two offsets
		case uint32(m.word(from)) == uint32(word>>8) && from >= 0:
			at++
		case long < at:
			from = long
		case short < at:
			from = short
			if long = m.enterLong(m.word(at+1), at+1); long <= at {
				at, from = at+1, long
			}
		default:
			at += 1 + (at-done)>>skipLog
			continue
		}
		found, end := at, at+m.matchLength(at, from)
		for at > done && from > 0 && m.history[(at-1)&positionMask] == m.history[(from-1)&positionMask] {
			at, from = at-1, from-1
		}
		offset := at - from
		if end-found < minMatch || !m.pays(end-at, offset) {
			at = found + 1
			continue
		}
		if at-done <= copyStep {
			*(*[copyStep]byte)(m.literals[literals&(maxBlock-1):]) = [copyStep]byte(m.history[done&positionMask:])
		} else {
			copy(m.literals[literals:], m.history[done:at])
		}
		literals += at - done
		m.sequences[sequences] = sequence{uint16(at - done), uint16(end - at - matchBias), uint32(m.offsetValue(offset, at > done))}
		sequences++
		if end <= last {
			m.enterLong(m.word(found+1), found+1)
			m.enterShort(m.word(found+2), found+2)
			m.enterLong(m.word(end-2), end-2)
			m.enterShort(m.word(end-1), end-1)
		}
		at, done = end, end
	}
	literals += copy(m.literals[literals:], m.history[done:m.size])
	return m.literals[:literals], m.sequences[:sequences]
}

// pays reports whether a match is likely to be cheaper than its literals.
func (m *streamMatcher) pays(length, offset int) bool {
	const literalBits, sequenceBits = 6, 14 // roughly, and without the offset's
	return literalBits*length >= sequenceBits+bits.Len(uint(offset)) || offset == m.repeats[0] || offset == m.repeats[1]
}

// matchLength may compare bytes beyond the history's end, but does not count them.
func (m *streamMatcher) matchLength(at, from int) int {
	for n := 0; ; n += wordSize {
		if diff := m.word(at+n) ^ m.word(from+n); diff != 0 || at+n >= m.size {
			return min(n+bits.TrailingZeros64(diff)/8, m.size-at)
		}
	}
}

// offsetValue returns what stands for an offset in a sequence, and makes it the latest.
func (m *streamMatcher) offsetValue(offset int, afterLiterals bool) int {
	r, first := &m.repeats, 0 // without literals, the values start at the second latest offset
	if afterLiterals {
		if first = 1; offset == r[0] {
			return 1
		}
	}
	value := offset + offsetBias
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
