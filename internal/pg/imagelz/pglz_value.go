package imagelz

import (
	"math"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// Values can be nearly all of a restore, and the server's own search is too slow to repeat
// for so much. So a PglzCompressor has a better hash and makes only a few tries, and
// is given a hint wherever the server chose another match. docs/formats/toast.md specifies it.

// A Hint overrules one search.
type Hint struct {
	// Skip is how many searches lie between the last hint and this one.
	Skip uint32
	// Pick is how many candidates to pass over or, from farPick on, farPick-1 more than a distance.
	Pick uint32
}

// These values reach disk.
const (
	// MaxRounds is the most rounds that a search may have.
	MaxRounds = 8
	// PickLimit is above every Pick.
	PickLimit = farPick + pglzWindow - 1

	roundTries = 4
	farPick    = 64
	// hashedBytes is also the shortest match that the server finds, but for rare ones at the very end.
	hashedBytes = 4
)

// A PglzCompressor holds scratch memory. The zero value is ready to use.
type PglzCompressor struct {
	latest simd.LinkTable
	next   uint32 // positions count on from one value to the next, which saves clearing latest

	src    []byte
	links  []uint16
	rounds int
}

// Load sets the value, of less than 1 GiB, and how many rounds of tries a search has, from 1 to MaxRounds.
func (c *PglzCompressor) Load(src []byte, rounds int) {
	if c.next > math.MaxInt32 {
		c.latest, c.next = simd.LinkTable{}, 0
	}
	c.src, c.rounds, c.links = src, rounds, slices.Grow(c.links[:0], len(src))[:len(src)]
	hashed := max(len(src)-hashedBytes+1, 0)
	if hashed > 0 {
		simd.Link(c.links[:hashed], src, &c.latest, c.next+pglzWindow)
	}
	for i := hashed; i < len(src); i++ {
		c.links[i] = simd.NoLink
	}
	c.next += pglzWindow + uint32(len(src))
}

// Append appends the value, compressed, and reports whether all hints were used.
func (c *PglzCompressor) Append(dst []byte, hints []Hint) ([]byte, bool) {
	room := len(c.src) + len(c.src)/8 + simd.PglzSlack
	dst = slices.Grow(dst, room)
	out, s := dst[len(dst):][:room], simd.PglzState{Skip: firstSkip(hints)}
	for s.In < len(c.src) {
		simd.Pglz(&s, out, c.src, c.links, c.rounds)
		length, distance := 0, 0
		switch {
		case c.links[s.In] == simd.NoLink:
		case s.Skip > 0:
			length, distance = c.search(s.In)
			s.Skip--
		default:
			distance, hints = c.picked(s.In, int(hints[0].Pick)), hints[1:]
			length, s.Skip = c.lengthAt(s.In, distance), firstSkip(hints)
		}
		if s.Items%8 == 0 {
			s.Control, out[s.Out] = s.Out, 0
			s.Out++
		}
		if length < hashedBytes {
			out[s.Out] = c.src[s.In]
			s.In, s.Out = s.In+1, s.Out+1
		} else {
			out[s.Control] |= 1 << (s.Items & 7)
			s.In, s.Out = s.In+length, len(appendMatch(out[:s.Out], length, distance))
		}
		s.Items++
	}
	return dst[:len(dst)+s.Out], len(hints) == 0
}

func firstSkip(hints []Hint) int {
	if len(hints) == 0 {
		return math.MaxInt
	}
	return int(hints[0].Skip)
}

func (c *PglzCompressor) lengthAt(at, distance int) int {
	return commonLength(c.src[:min(len(c.src), at+pglzMaxMatch)], at-distance, at)
}

// further returns the distance of the next candidate. There is none if that is outside the window.
func (c *PglzCompressor) further(at, distance int) int { return distance + int(c.links[at-distance]) }

// search returns the nearest of the longest matches among the first candidates.
func (c *PglzCompressor) search(at int) (length, distance int) {
	for d, tries := c.further(at, 0), roundTries*c.rounds; d < pglzWindow && tries > 0 && length < pglzMaxMatch; d, tries = c.further(at, d), tries-1 {
		if n := c.lengthAt(at, d); n > length {
			length, distance = n, d
		}
	}
	return length, distance
}

// picked returns the distance that a hint stands for.
func (c *PglzCompressor) picked(at, pick int) int {
	if pick >= farPick {
		return min(pick-farPick+1, at)
	}
	distance := c.further(at, 0)
	for ; pick > 0 && c.further(at, distance) < pglzWindow; pick-- {
		distance = c.further(at, distance)
	}
	return distance
}

// AppendHints appends the hints with which Append is likely to give compressed, which
// must decompress to the value. It does for all that a server writes, but for the very end.
func (c *PglzCompressor) AppendHints(hints []Hint, compressed []byte) []Hint {
	skip := uint32(0)
	for items := (pglzItems{src: compressed}); items.nextMatch(); {
		for _, link := range c.links[items.at-items.literals : items.at] {
			skip += (uint32(link) - simd.NoLink) >> 31
		}
		at, d, pick := items.at, c.further(items.at, 0), 0
		if d >= pglzWindow {
			return hints
		}
		for ; d < items.distance && pick < farPick; pick++ {
			d = c.further(at, d)
		}
		if d != items.distance || pick == farPick {
			pick = farPick + min(items.distance, pglzWindow-1) - 1
		}
		expected := pick < roundTries*c.rounds
		// The server may have been content with a long match, where we go on to a longer one.
		if expected && items.length >= int(goodMatch[len(goodMatch)-1]) && c.further(at, d) < pglzWindow {
			_, d = c.search(at)
			expected = d == items.distance
		}
		if skip++; !expected {
			hints, skip = append(hints, Hint{skip - 1, uint32(pick)}), 0
		}
	}
	return hints
}
