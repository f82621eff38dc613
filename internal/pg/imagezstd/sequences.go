package imagezstd

import "slices"

// The three numbers of a sequence, in the order of their tables.
const (
	runs = iota // of literals
	offsets
	lengths // of matches
)

// A sequence is some literals and a match, as a code for each number and the bits that the codes leave open.
type sequence struct {
	extra     uint64
	extraBits uint8
	codes     [3]uint8
}

// From RFC 8878, a digit for each code. In a table, '/' is the share -1: "less than 1".
const (
	runExtraBits    = "00000000000000001111223346789:;<="
	lengthExtraBits = "0000000000000000000000000000000011112233445789:;<="

	runTable    = "43222222222221112222222223211111////"
	offsetTable = "111111222111111111111111/////"
	lengthTable = "1432222221111111111111111111111111111111111111///////"
)

// lengthCode returns the code for a run, or a match's length less 3. The first codes have no extra bits.
func lengthCode(n, direct int, extraBits string) (code uint8, extra uint64, count uint8) {
	if n < direct {
		return uint8(n), 0, 0
	}
	for n -= direct; n >= 1<<(extraBits[direct]-'0'); direct++ {
		n -= 1 << (extraBits[direct] - '0')
	}
	return uint8(direct), uint64(n), extraBits[direct] - '0'
}

// addSequence adds the literals from done to start, and the match from there to end.
func (c *Compressor) addSequence(done, start, end, offset int) {
	if start-done <= wildCopy {
		*(*[wildCopy]byte)(c.literals[c.literalCount&(MaxSize-1):]) = [wildCopy]byte(c.input[done&(MaxSize-1):])
	} else {
		copy(c.literals[c.literalCount:], c.input[done:start])
	}
	c.literalCount += start - done

	runCode, runExtra, runBits := lengthCode(start-done, 16, runExtraBits)
	matchCode, matchExtra, matchBits := lengthCode(end-start-3, 32, lengthExtraBits)
	offsetBits := uint8(log2(offset))
	s := &c.sequences[c.sequenceCount&(maxSequences-1)]
	s.extra = runExtra | (matchExtra|uint64(offset&^(1<<(offsetBits&63)))<<(matchBits&63))<<(runBits&63)
	s.extraBits = runBits + matchBits + offsetBits
	s.codes[runs], s.codes[offsets], s.codes[lengths] = runCode, offsetBits, matchCode
	c.sequenceCount++
}

func (c *Compressor) appendSequences(dst []byte) []byte {
	all := c.sequences[:c.sequenceCount]
	if len(all) >= 128 {
		dst = append(dst, byte(128+len(all)>>8))
	}
	if dst = append(dst, byte(len(all))); len(all) == 0 {
		return dst
	}
	var counts [3][maxSymbols]int
	for i := range all {
		codes := &all[i].codes
		counts[runs][codes[runs]%maxSymbols]++
		counts[offsets][codes[offsets]%maxSymbols]++
		counts[lengths][codes[lengths]%maxSymbols]++
	}
	var tables [3]*fseTable
	modes, last := len(dst), &all[len(all)-1]
	dst = append(dst, 0)
	for i := range tables {
		var mode byte
		dst, tables[i], mode = c.appendTable(dst, i, used(counts[i][:]), last.codes[i])
		dst[modes] |= mode << (6 - 2*i)
	}

	// A decoder reads the stream from its end, so the last sequence comes first.
	runState, offsetState, lengthState := tables[runs].first(last.codes[runs]), tables[offsets].first(last.codes[offsets]), tables[lengths].first(last.codes[lengths])
	w := bitWriter{buf: &c.stream}.add(last.extra, uint(last.extraBits)).flush()
	for i := len(all) - 2; i >= 0; i-- {
		s := &all[i]
		w = w.add(tables[offsets].encode(&offsetState, s.codes[offsets]))
		w = w.add(tables[lengths].encode(&lengthState, s.codes[lengths]))
		w = w.add(tables[runs].encode(&runState, s.codes[runs]))
		if s.extraBits > 56-26 { // the three states take at most 26 bits
			w = w.flush()
		}
		w = w.add(s.extra, uint(s.extraBits)).flush()
	}
	w = w.add(tables[lengths].final(lengthState)).add(tables[offsets].final(offsetState)).add(tables[runs].final(runState))
	return append(dst, w.end()...)
}

// appendTable chooses the table for one of the three numbers, and describes it.
func (c *Compressor) appendTable(dst []byte, number int, counts []int, last uint8) (_ []byte, _ *fseTable, mode byte) {
	const predefined, single, described = 0, 1, 2
	usualLog := [...]int{runs: 6, offsets: 5, lengths: 6}[number]
	t, total := &c.tables[number], c.sequenceCount
	var shares [maxSymbols]int
	switch {
	case counts[last] == total && total > 2:
		shares[last] = 1
		t.build(shares[:last+1], 0)
		return append(dst, last), t, single
	case total < 1<<usualLog || slices.Max(counts) < total>>(usualLog-1):
		if t = &c.predefined[number]; t.log == 0 {
			for code, digit := range [...]string{runTable, offsetTable, lengthTable}[number] {
				shares[code] = int(digit - '0')
			}
			t.build(shares[:], usualLog)
		}
		return dst, t, predefined
	}
	log := tableLog(min(usualLog+3, log2(total-1)-2), total, len(counts))
	if counts[last] > 1 { // the last code costs no bits
		counts[last]--
		total--
	}
	return c.appendFitted(dst, t, counts, total, log), t, described
}
