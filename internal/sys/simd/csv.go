package simd

// csvChunk is how many bytes the processor's version of CSV.Scan takes at once.
const csvChunk = 64

// CSV finds the row ends in CSV that arrives in pieces.
//
// Outside quotes, End ends a row and Quote opens quotes. Inside, Quote closes
// them, and Escape, unless it is Quote, hides the next byte. Quote and Escape
// are neither End nor CR.
type CSV struct {
	Quote, Escape, End byte
	// NeedsCR makes End count only after a carriage return.
	NeedsCR bool

	quoted, escaped, afterCR bool
}

// Scan takes the next piece. It returns how many rows end in it, and the
// position after the last of those ends, or 0.
func (c *CSV) Scan(text []byte) (rows, end int) {
	for at := 0; at < len(text); {
		done, found, last := vectorCSV(c, text[at:])
		if found > 0 {
			rows, end = rows+found, at+last
		}
		at += done

		quoted, escaped, afterCR := c.quoted, c.escaped, c.afterCR
		for stop := min(at+csvChunk, len(text)); at < stop; at++ {
			b := text[at]
			switch {
			case escaped:
				escaped = false
			case b == c.Quote:
				quoted = !quoted
			case quoted:
				escaped = b == c.Escape
			case b == c.End && (afterCR || !c.NeedsCR):
				rows, end = rows+1, at+1
			}
			afterCR = b == '\r'
		}
		c.quoted, c.escaped, c.afterCR = quoted, escaped, afterCR
	}
	return rows, end
}
