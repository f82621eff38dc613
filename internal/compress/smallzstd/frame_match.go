package smallzstd

import "math/bits"

const (
	frameHashLog = 14
	// hashedBytes is the shortest match that is looked for. Shorter ones cost about as much as their bytes.
	hashedBytes = 6
)

// frameBuffer can be read and written in steps from any 16-bit position.
type frameBuffer [1<<16 + copyStep]byte

func (b *frameBuffer) load(at int) uint64 {
	i := int(uint16(at))
	return le.Uint64(b[i : i+8])
}

func (b *frameBuffer) step(at int) *[copyStep]byte {
	i := int(uint16(at))
	return (*[copyStep]byte)(b[i : i+copyStep])
}

// frameMatcher splits a single block into literals and matches. Every position fits 16 bits,
// so the hash table fits the first-level cache, and no index needs a bounds check.
type frameMatcher struct {
	// latest has the last position of each hash.
	latest         [1 << frameHashLog]uint16
	text, literals frameBuffer
	sequences      [maxSequences]sequence
}

func frameHash(word uint64) uint64 {
	return word << (64 - 8*hashedBytes) * 0x9E3779B185EBCA87 >> (64 - frameHashLog)
}

// parse takes each match that it finds. Its results last until the next call.
func (m *frameMatcher) parse(src []byte) ([]byte, []sequence) {
	clear(m.latest[:])
	copy(m.text[:], src)
	count, literals, done, distance := 0, 0, 0, 1
	for {
		at, from := m.find(done, len(src)-8, distance)
		if at < 0 {
			break
		}
		end := min(at+m.common(at, from, len(src)), len(src))
		m.note(at + 1)
		m.note(at + 2)
		m.note(end - 2)
		m.note(end - 1)
		for at > done && from > 0 && m.text[uint16(at-1)] == m.text[uint16(from-1)] {
			at, from = at-1, from-1
		}
		*m.literals.step(literals) = *m.text.step(done)
		for i := copyStep; i < at-done; i += copyStep {
			*m.literals.step(literals + i) = *m.text.step(done + i)
		}
		offset := at - from + offsetBias
		if at-from == distance && at > done {
			offset = 1 // the distance of the match before
		}
		m.sequences[count] = sequence{uint16(at - done), uint16(end - at - matchBias), uint32(offset)}
		count, literals, done, distance = count+1, literals+at-done, end, at-from
	}
	literals += copy(m.literals[literals:], src[done:])
	return m.literals[:literals], m.sequences[:count]
}

func (m *frameMatcher) note(at int) { m.latest[frameHash(m.text.load(at))] = uint16(at) }

// find returns the first position from start, and below limit, whose bytes were
// seen before, and where. It returns -1 if there is none. It prefers the distance
// of the match before, which has a short code, and often leads to the same column.
func (m *frameMatcher) find(start, limit, distance int) (at, from int) {
	// It tries two positions at a time, and skips more the longer it finds nothing.
	for at = max(start, 1); at < limit; at += 2 + (at-start)>>7 {
		word := m.text.load(at)
		first, second := frameHash(word), frameHash(word>>8)
		from, next := int(m.latest[first]), int(m.latest[second])
		m.latest[first], m.latest[second] = uint16(at), uint16(at+1)
		if uint32(m.text.load(at+1-distance)) == uint32(word>>8) {
			return at + 1, at + 1 - distance
		}
		if uint32(m.text.load(from)) == uint32(word) {
			return at, from
		}
		if uint32(m.text.load(next)) == uint32(word>>8) {
			return at + 1, next
		}
	}
	return -1, -1
}

// common returns how many bytes agree at two positions. It may count some beyond limit.
func (m *frameMatcher) common(at, from, limit int) int {
	for n := minMatch; ; n += 8 {
		if diff := m.text.load(at+n) ^ m.text.load(from+n); diff != 0 || at+n >= limit {
			return n + bits.TrailingZeros64(diff)>>3
		}
	}
}
