package smallzstd

import "github.com/klauspost/compress/huff0"

const (
	// MaxFrameSize is the most that a FrameEncoder takes. A Greenplum segment takes no more in a block.
	MaxFrameSize = 65000
	// minSequences is how many matches pay for tables of their own. It also keeps frames clear
	// of the very short sections that old libzstd misreads, and of sizes below 256.
	minSequences = 128
)

// FrameEncoder writes frames of a single block, each independent of the others.
// Its zero value is ready, and it serves one goroutine.
type FrameEncoder struct {
	matcher   frameMatcher
	huffman   huff0.Scratch
	sequences sequenceWriter
}

// Append appends a frame without a checksum. If src is too long, has few
// repeats or does not shrink, it appends nothing and returns false.
func (e *FrameEncoder) Append(dst, src []byte) (_ []byte, ok bool) {
	if len(src) > MaxFrameSize {
		return dst, false
	}
	literals, sequences := e.matcher.parse(src)
	if len(sequences) < minSequences {
		return dst, false
	}
	const singleSegmentWithSize16 = 0x60
	frame := append(le.AppendUint32(dst, magic), singleSegmentWithSize16)
	frame = le.AppendUint16(frame, uint16(len(src)-256))
	start := len(frame)
	frame = e.appendLiterals(appendNumber(frame, 0, blockHeaderSize), literals)
	frame = e.appendSequences(frame, sequences)
	size := len(frame) - start - blockHeaderSize
	if size >= len(src) {
		return dst, false
	}
	appendBlockHeader(frame[:start], blockLast|blockCompressed, size)
	return frame, true
}

func (e *FrameEncoder) appendLiterals(dst, literals []byte) []byte {
	e.huffman.Reuse = huff0.ReusePolicyNone
	coded := huffmanCode(literals, &e.huffman)
	if coded == nil {
		return appendRawLiterals(dst, literals)
	}
	return append(appendHuffmanHeader(dst, literalsWithTable, len(literals), len(coded)), coded...)
}

func (e *FrameEncoder) appendSequences(dst []byte, sequences []sequence) []byte {
	w := &e.sequences
	for number := range w.counts {
		w.counts[number] = [maxSymbols]int{1, 1} // a table needs two symbols
	}
	coded := w.code(sequences)
	for number, symbols := range symbolCounts {
		w.setTable(number, apportion(w.counts[number][:symbols], maxLogs[number], 0))
	}
	return w.appendSection(dst, coded)
}
