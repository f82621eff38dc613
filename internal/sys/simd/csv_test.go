package simd

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCSVFindsRowEnds(t *testing.T) {
	for _, c := range []struct {
		scanner   CSV
		text      string
		rows, end int
	}{
		{CSV{Quote: '"', Escape: '"', End: '\n'}, "a\n\"b\n\"\"\n\"\n\"c\n", 2, 10},
		{CSV{Quote: '"', Escape: '\\', End: '\n'}, "\"\\\"\n\\\\\"\n\\\"\n", 1, 8},
		{CSV{Quote: '"', Escape: '"', End: '\n', NeedsCR: true}, "a\nb\r\nc\n", 1, 5},
	} {
		if rows, end := c.scanner.Scan([]byte(c.text)); rows != c.rows || end != c.end {
			t.Errorf("%q: %d rows up to %d, want %d up to %d", c.text, rows, end, c.rows, c.end)
		}
	}
}

// Single bytes never reach the assembly.
func TestCSVInPiecesEqualsByteByByte(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		whole := CSV{Quote: '"', Escape: "\"\\"[seed%2], End: "\n\n\r"[seed%3], NeedsCR: seed%3 == 1}
		single, strayEscapes := whole, seed%5 == 0
		alphabet := append([]byte("\"\\\\\r\n"), bytes.Repeat([]byte{'x'}, random.IntN(40))...)
		for range 4 {
			piece := make([]byte, random.IntN(400))
			var wantRows, wantEnd int
			for i := range piece {
				if piece[i] = alphabet[random.IntN(len(alphabet))]; piece[i] == '\\' && !single.quoted && !strayEscapes {
					piece[i] = 'x'
				}
				if rows, _ := single.Scan(piece[i : i+1]); rows > 0 {
					wantRows, wantEnd = wantRows+1, i+1
				}
			}
			if rows, end := whole.Scan(piece); rows != wantRows || end != wantEnd || whole != single {
				t.Fatalf("seed %d, %q: %d rows up to %d and %+v, want %d up to %d and %+v", seed, piece, rows, end, whole, wantRows, wantEnd, single)
			}
		}
	}
}
