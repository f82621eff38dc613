package smallzstd

import "slices"

// WindowLog gives the window that the header of a StreamEncoder's frame must state, at least.
const WindowLog = 21

// StreamEncoder writes the blocks of a frame that never ends, without the frame's
// header, or whole frames. It serves one goroutine.
//
// A general encoder fits new entropy tables to each block, and has a megabyte of
// hash tables, which leave the processor's cache between flushes. This one keeps
// its entropy tables until others would pay for their description, and its hash
// tables are small.
type StreamEncoder struct {
	matcher   streamMatcher
	literals  streamLiterals
	sequences streamSequences
}

// NewStreamEncoder returns a StreamEncoder at the start of a frame.
func NewStreamEncoder() *StreamEncoder {
	e := &StreamEncoder{}
	e.literals.table, e.literals.candidate = newHuffmanTable(), newHuffmanTable()
	e.Reset()
	return e
}

// Reset starts another frame.
func (e *StreamEncoder) Reset() {
	e.matcher.reset()
	e.literals.reset()
	e.sequences.reset()
}

// Append appends whole blocks that hold src to dst.
func (e *StreamEncoder) Append(dst, src []byte) []byte {
	for block := range slices.Chunk(src, maxBlock) {
		dst = e.appendBlock(dst, block)
	}
	return dst
}

// AppendFrame resets e, and appends a whole frame without a checksum. src is shorter than 4 GiB.
func (e *StreamEncoder) AppendFrame(dst, src []byte) []byte {
	// A single segment would not do: with its tables, a block can be longer than the content.
	const withSize32, window = 0x80, (WindowLog - 10) << 3
	e.Reset()
	dst = le.AppendUint32(append(le.AppendUint32(dst, magic), withSize32, window), uint32(len(src)))
	lastBlock := (len(src) - 1) / maxBlock * maxBlock
	dst = e.Append(dst, src[:lastBlock])
	header := len(dst)
	dst = e.appendBlock(dst, src[lastBlock:])
	dst[header] |= blockLast
	return dst
}

func (e *StreamEncoder) appendBlock(dst, src []byte) []byte {
	start, repeats := len(dst), e.matcher.repeats
	literals, sequences := e.matcher.parse(src)
	dst, huffman := e.literals.append(appendNumber(dst, 0, blockHeaderSize), literals)
	dst = e.sequences.append(dst, sequences)
	size := len(dst) - start - blockHeaderSize
	tables := 0 // their descriptions are paid for by later blocks too
	if huffman {
		tables += len(e.literals.unsent)
	}
	if len(sequences) > 0 {
		tables += e.sequences.unsentSize()
	}
	if size-tables >= len(src) {
		// A decoder learns neither offsets nor tables from a raw block.
		e.matcher.repeats = repeats
		return append(appendBlockHeader(dst[:start], blockRaw, len(src)), src...)
	}
	if huffman {
		e.literals.markSent()
	}
	if len(sequences) > 0 {
		e.sequences.markSent()
	}
	appendBlockHeader(dst[:start], blockCompressed, size)
	return dst
}

// schedule says when an entropy table is reviewed: soon at first, and then less and less often.
type schedule struct{ waited, interval, longest int }

// due counts n more symbols.
func (s *schedule) due(n int) bool {
	if s.waited += n; s.waited < s.interval {
		return false
	}
	s.waited, s.interval = 0, min(2*s.interval, s.longest)
	return true
}
