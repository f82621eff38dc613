package imagezstd

import "slices"

// The types of a literals section.
const literalsRaw, literalsCoded = 0, 2

func (c *Compressor) appendLiterals(dst []byte) []byte {
	literals, n := c.literals[:c.literalCount], c.literalCount
	if n >= 64 { // so they are not all the same: an input of one byte value leaves two literals
		if counts := used(countBytes(new([256]int), literals)); slices.Max(counts) > n>>7+4 {
			if coded, ok := c.appendCodedLiterals(dst, literals, counts); ok {
				return coded
			}
		}
	}
	switch {
	case n < 32:
		dst = append(dst, byte(literalsRaw|n<<3))
	case n < 4096:
		dst = appendNumber(dst, literalsRaw|1<<2|n<<4, 2)
	default:
		dst = appendNumber(dst, literalsRaw|3<<2|n<<4, 3)
	}
	return append(dst, literals...)
}

func countBytes(counts *[256]int, src []byte) []int {
	for _, b := range src {
		counts[b]++
	}
	return counts[:]
}

// appendCodedLiterals fails if a Huffman code does not pay.
func (c *Compressor) appendCodedLiterals(dst, literals []byte, counts []int) ([]byte, bool) {
	n, format, sizeBits, headerSize := len(literals), 0, 10, 3
	if n >= 1024 {
		format, sizeBits, headerSize = 2, 14, 4
	} else if n >= 256 {
		format = 1
	}
	var code huffmanCode
	code.build(counts, tableLog(min(maxCodeLength, log2(n-1)-1), n, len(counts)), c.version)
	start := len(dst) + headerSize
	dst, ok := c.appendWeights(appendNumber(dst, 0, headerSize), code.weights[:len(counts)-1])
	if !ok {
		return nil, false
	}
	if format > 0 { // four streams, after the sizes of the first three
		sizes, quarter := len(dst), (n+3)/4
		dst = appendNumber(dst, 0, 6)
		for i := range 3 {
			stream := code.encode(bitWriter{buf: &c.stream}, literals[:quarter])
			le.PutUint16(dst[sizes+2*i:], uint16(len(stream)))
			dst, literals = append(dst, stream...), literals[quarter:]
		}
	}
	dst = append(dst, code.encode(bitWriter{buf: &c.stream}, literals)...)
	appendNumber(dst[:start-headerSize], literalsCoded|format<<2|n<<4|(len(dst)-start)<<(4+sizeBits), headerSize)
	return dst, worthwhile(len(dst)-start, n)
}

// appendWeights describes a Huffman code. It fails if there are too many weights to list, and FSE does not shrink them.
func (c *Compressor) appendWeights(dst, weights []byte) ([]byte, bool) {
	n, start := len(weights), len(dst)
	counts := used(countBytes(new([256]int), weights)[:maxCodeLength+1])
	if slices.Max(counts) < n {
		t := &c.tables[0]
		dst = c.appendFitted(append(dst, 0), t, counts, n, tableLog(min(6, log2(n-1)-2), n, len(counts)))
		var states [2]uint32 // they take turns
		states[(n-1)&1], states[n&1] = t.first(weights[n-1]), t.first(weights[n-2])
		w := bitWriter{buf: &c.stream}
		for i := n - 3; i >= 0; i-- {
			w = w.add(t.encode(&states[i&1], weights[i])).flush()
		}
		dst = append(dst, w.add(t.final(states[1])).add(t.final(states[0])).end()...)
		if size := len(dst) - start - 1; size < n/2 {
			dst[start] = byte(size)
			return dst, true
		}
	}
	dst = append(dst[:start], byte(127+n))
	for i, weight := range weights {
		if i%2 == 0 {
			dst = append(dst, weight<<4)
		} else {
			dst[len(dst)-1] |= weight
		}
	}
	return dst, n <= 128
}
