package smallzstd

import "github.com/klauspost/compress/huff0"

// The types of a literals section (3.1.1.3.1).
const literalsRaw, literalsWithTable, literalsTreeless = 0, 2, 3

const (
	// longerHeader is what a short section's header grows by when it is coded.
	longerHeader = 2
	// From fourStreams literals on, the format has no single stream.
	fourStreams = 1024
)

// huffmanCode returns the coded literals, after their table if scratch makes a new one.
// It returns nil if they do not shrink, are all the same, or are not in a table that must be reused.
func huffmanCode(literals []byte, scratch *huff0.Scratch) []byte {
	compress := huff0.Compress4X
	if len(literals) < fourStreams {
		compress = huff0.Compress1X
	}
	coded, _, err := compress(literals, scratch)
	if err != nil || len(coded)+longerHeader > len(literals) {
		return nil
	}
	return coded
}

// appendHuffmanHeader starts a section in which count literals take size bytes, with their
// table if they have one. If count is below fourStreams, size must be too.
func appendHuffmanHeader(dst []byte, kind uint64, count, size int) []byte {
	head := kind | uint64(count)<<4
	switch {
	case count < fourStreams:
		return appendNumber(dst, head|uint64(size)<<14, 3)
	case max(count, size) < 1<<14:
		return appendNumber(dst, head|2<<2|uint64(size)<<18, 4)
	}
	return appendNumber(dst, head|3<<2|uint64(size)<<22, 5)
}

func appendRawLiterals(dst, literals []byte) []byte {
	switch n := uint64(len(literals)); {
	case n < 1<<5:
		dst = appendNumber(dst, literalsRaw|n<<3, 1)
	case n < 1<<12:
		dst = appendNumber(dst, literalsRaw|1<<2|n<<4, 2)
	default:
		dst = appendNumber(dst, literalsRaw|3<<2|n<<4, 3)
	}
	return append(dst, literals...)
}
