//go:build !purego

package simd

import "golang.org/x/sys/cpu"

// vectorCSV takes whole chunks, up to the first with an escape outside quotes.
func vectorCSV(c *CSV, text []byte) (done, rows, end int) {
	if !hasVectors || !cpu.X86.HasPCLMULQDQ || len(text) < csvChunk {
		return 0, 0, 0
	}
	state := [5]uint64{-bit(!c.quoted), bit(c.escaped), bit(c.afterCR), -bit(c.Escape != c.Quote), -bit(!c.NeedsCR)}
	marks, n := [4]byte{c.Quote, c.Escape, c.End, '\r'}, len(text)&^(csvChunk-1)
	if c.Escape == c.Quote && !c.NeedsCR {
		done, rows, end = usualCSVAVX2(&state, &marks, &text[0], n)
	} else {
		done, rows, end = csvAVX2(&state, &marks, &text[0], n)
	}
	if done > 0 {
		c.quoted, c.escaped, c.afterCR = state[0] == 0, state[1] != 0, text[done-1] == '\r'
	}
	return done, rows, end
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
