package column

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/fse"
	"github.com/klauspost/compress/huff0"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

// minEntropyCoded is the length below which a code table costs more than it saves.
const minEntropyCoded = 24

// symbols codes bytes that are independent of each other, at most a block of them.
func (e *Encoder) symbols(b []byte) {
	switch start := len(e.out); {
	case len(b) < minEntropyCoded:
		e.rawBytes(b)
	case e.Effort.Trials:
		e.entropyCode(b)
		e.keepSmaller(start, func() { e.text(b, &e.Text) })
	case !e.Effort.Fast && hasPatterns(b):
		e.text(b, &e.Text)
	default:
		e.entropyCode(b)
	}
}

func (e *Encoder) entropyCode(b []byte) {
	var counts [256]uint32
	countBytes(&counts, b)
	total, highest, most := cost(0), 0, uint32(0)
	for symbol, count := range &counts {
		if count > 0 {
			total += symbolTableCost + bitsOfShare(count, uint32(len(b)))
			highest, most = symbol, max(most, count)
		}
	}
	switch {
	case total > bitsCost(8*len(b))-e.leastSaving(len(b))/3:
	case len(b) < 256 || e.Effort.Trials || !e.Effort.Fast && e.isSkewed(int(most), len(b)):
		// Huffman codes waste up to a bit on a frequent symbol, but are faster.
		copy(e.fse.Histogram(), counts[:])
		e.fse.HistogramFinished(uint8(highest), int(most))
		if coded, err := fse.Compress(b, &e.fse); err == nil {
			e.codedBytes(bytesFSE, coded)
			return
		}
	case e.huffman.BuildCTable(&counts) == nil:
		if e.huffmanBytes(b) {
			return
		}
	}
	e.rawBytes(b)
}

// isSkewed reports whether the commonest of n symbols occurs too often for a Huffman code.
func (e *Encoder) isSkewed(most, n int) bool {
	if e.Effort.Thrifty {
		return 4*most > 3*n
	}
	return 3*most > n
}

func (e *Encoder) huffmanBytes(b []byte) bool {
	e.huffman.Reuse = huff0.ReusePolicyMust
	var err error
	if e.joined, err = e.huffman.AppendTable(e.joined[:0]); err != nil {
		return false
	}
	streams, _, err := huff0.Compress4X(b, &e.huffman)
	if err != nil {
		return false
	}
	e.joined = append(e.joined, streams...)
	e.codedBytes(bytesHuffman, e.joined)
	return true
}

// countBytes spreads the counting over four tables, since a run of one symbol
// would otherwise make each increment wait for the last.
func countBytes(counts *[256]uint32, b []byte) {
	if len(b) >= 1024 {
		var more [3][256]uint32
		for ; len(b) >= 4; b = b[4:] {
			counts[b[0]]++
			more[0][b[1]]++
			more[1][b[2]]++
			more[2][b[3]]++
		}
		for i := range counts {
			counts[i] += more[0][i] + more[1][i] + more[2][i]
		}
	}
	for _, symbol := range b {
		counts[symbol]++
	}
}

// hasPatterns reports whether b keeps repeating long stretches of itself.
func hasPatterns(b []byte) bool {
	const probeSize, stretch = 768, 24
	if len(b) < 4*stretch {
		return false
	}
	probe := b[max(0, len(b)-probeSize)/2:][:min(len(b), probeSize)]
	var latest [256]uint16
	tried, repeated := 0, 0
	for i := 1; i+stretch <= len(probe); i++ {
		slot := &latest[hash(le.Uint64(probe[i:]))>>56]
		if 2*i >= len(probe) && i%8 == 0 {
			tried++
			if *slot > 0 && string(probe[*slot:][:stretch]) == string(probe[i:][:stretch]) {
				repeated++
			}
		}
		*slot = uint16(i)
	}
	return 4*repeated > 3*tried
}

// text codes bytes in which strings repeat.
func (e *Encoder) text(b []byte, zstd *general.ZstdBlocks) {
	if start := len(e.out); len(b) >= minEntropyCoded {
		// The size goes before the data, in room for the longest that is of use.
		e.op(bytesZstd, uint64(len(b)))
		at := len(e.out)
		if e.out = zstd.Append(slices.Grow(e.out, len(b)/2), b); len(e.out)-at < len(b) {
			putPaddedUvarint(e.out[start+1:at], len(e.out)-at)
			return
		}
		e.out = e.out[:start]
	}
	e.rawBytes(b)
}

func putPaddedUvarint(dst []byte, v int) {
	for i := range dst {
		dst[i] = byte(v>>(7*i)) | 0x80
	}
	dst[len(dst)-1] &^= 0x80
}

// keepSmaller lets alternative code the same again as was coded since start, and keeps the shorter.
func (e *Encoder) keepSmaller(start int, alternative func()) {
	end, mixable := len(e.out), e.mixable
	if alternative(); len(e.out)-end < end-start {
		end = start + copy(e.out[start:], e.out[end:])
	}
	e.out, e.mixable = e.out[:end], mixable
}

func (e *Encoder) rawBytes(b []byte) { e.out = append(append(e.out, bytesRaw), b...) }

func (e *Encoder) codedBytes(op byte, coded []byte) {
	e.out = append(binary.AppendUvarint(append(e.out, op), uint64(len(coded))), coded...)
}

// bytes fills dst.
func (d *Decoder) bytes(dst []byte) {
	op := d.byte()
	switch {
	case op == bytesRaw:
		copy(dst, d.take(len(dst)))
		return
	case op == bytesPieces && d.Extended:
		d.pieces(dst)
		return
	case op == bytesPlanes && d.Extended:
		d.planes(dst)
		return
	}
	coded := d.take(d.count(len(d.in)))
	switch {
	case d.failed:
	case op == bytesMixed:
		d.mixedBytes(dst, coded)
	case op == bytesHuffman:
		d.require(d.huffmanBytes(dst, coded))
	case op == bytesFSE && len(dst) > 0:
		d.fse.DecompressLimit = len(dst) + 1
		decoded, err := fse.Decompress(coded, &d.fse)
		d.require(err == nil && len(decoded) == len(dst))
		copy(dst, decoded)
	default:
		d.require(op == bytesZstd && d.Zstd.Fill(dst, coded) == nil)
	}
}

func (d *Decoder) huffmanBytes(dst, coded []byte) bool {
	table, streams, err := huff0.ReadTable(coded, &d.huffman)
	if err != nil {
		return false
	}
	decoded, err := table.Decoder().Decompress4X(dst[:0:len(dst)], streams)
	return err == nil && len(decoded) == len(dst)
}
