// Package predict codes short flights of messages against earlier ones.
//
// Both sides keep the same history, and a place in it: the guide. Each byte is
// coded as "what the guide has", which costs a few hundredths of a bit where
// that has held before, or else as a literal. So a statement or a reply that was
// seen before costs about as much as the values that changed in it.
//
// Every step is part of the link protocol: a change needs a new protocol version.
// docs/formats/link-predictor.md specifies them.
package predict

import (
	"errors"
	"math"
)

// MaxFlight is the most bytes that one call may code.
const MaxFlight = 16 << 10

// A Model is one side's knowledge of one direction of a connection. The zero value is ready.
type Model struct {
	history
	hits     [trustLevels][runLevels][classCount]odds
	ends     [2]odds // by whether the byte before was a hit
	literals [classCount][256]odds
}

// Encode appends the code for flight, which has at most MaxFlight bytes, to dst.
func (m *Model) Encode(dst, flight []byte) []byte {
	e := encoder{high: math.MaxUint32, out: dst}
	m.reserve()
	for i := range len(flight) + 1 {
		s := endOfFlight
		if i < len(flight) {
			s = symbol(flight[i])
		}
		guess := m.guess()
		hit := s == guess.symbol()
		if e.put(m.hitOdds(guess), hit); !hit {
			if e.put(m.endOdds(), s == endOfFlight); s != endOfFlight {
				tree := m.literalOdds()
				for node, bit := uint8(1), 7; bit >= 0; bit-- {
					e.put(&tree[node], s>>bit&1 != 0)
					node = node<<1 | uint8(s>>bit&1)
				}
			}
		}
		m.add(s, guess)
	}
	return e.finish()
}

// Decode appends the flight that coded stands for to dst. After an error the Model is of no use.
func (m *Model) Decode(dst, coded []byte) ([]byte, error) {
	d := newDecoder(coded)
	m.reserve()
	for range MaxFlight + 1 {
		guess := m.guess()
		s := guess.symbol()
		if !d.take(m.hitOdds(guess)) {
			if s = endOfFlight; !d.take(m.endOdds()) {
				tree := m.literalOdds()
				for s = 1; s < 256; {
					if d.take(&tree[uint8(s)]) {
						s = s<<1 | 1
					} else {
						s <<= 1
					}
				}
				s -= 256
			}
		}
		if m.add(s, guess); s == endOfFlight {
			return dst, nil
		}
		dst = append(dst, byte(s))
	}
	return nil, errors.New("a predicted flight does not end")
}

// runLevels is how many values runLevel has.
const runLevels = 6

func (m *Model) runLevel() int {
	switch {
	case m.run >= 16:
		return 5
	case m.run >= 4:
		return 4
	case m.run > 0:
		return 3
	default:
		return min(m.misses/2, 2)
	}
}

func (m *Model) hitOdds(guess entry) *odds {
	return &m.hits[guess.trust()][m.runLevel()][classOf(guess.symbol())]
}

func (m *Model) endOdds() *odds { return &m.ends[min(m.run, 1)] }

func (m *Model) literalOdds() *[256]odds { return &m.literals[classOf(symbol(byte(m.recent)))] }
