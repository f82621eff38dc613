package column

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

// sizes codes the rows' sizes, and returns their sum.
func (e *Encoder) sizes(rows []Span) (total int) {
	sizes := e.words.take(len(rows))
	for i, row := range rows {
		sizes[i] = uint64(row.size)
		total += int(row.size)
	}
	e.ints(sizes, lengthWidth, forCounts, 0)
	return total
}

// join copies the rows into one string, which is valid until e.bytes is released.
func (e *Encoder) join(rows []Span, total int) []byte {
	if len(rows) == 1 {
		return rows[0].In(e.buf)
	}
	joined, at := e.bytes.take(total+Slack), 0
	for _, row := range rows {
		at += copyRow(joined[at:], e.buf, row)
	}
	return joined[:total]
}

// copyRow is a copy that saves the call for a short row, and may overwrite the 32 bytes of dst.
func copyRow(dst, buf []byte, row Span) int {
	if row.size > 32 {
		return copy(dst, row.In(buf))
	}
	short := [32]byte(buf[row.at:])
	*(*[32]byte)(dst) = short
	return int(row.size)
}

func (e *Encoder) concat(rows []Span) {
	defer e.bytes.release(e.bytes.used)
	e.op(rowsConcat)
	joined := e.join(rows, e.sizes(rows))
	if e.Extended && isFloatArray(joined) {
		e.planes(joined)
		return
	}
	e.rowText(joined, e.zstdFor(joined, len(rows)))
}

// zstdFor returns the compressor for count joined rows.
func (e *Encoder) zstdFor(joined []byte, count int) *general.ZstdBlocks {
	// A zstd compressor allocates 8 MiB once it gets more than one block, so Thrifty leaves those to Bulk.
	const longRow, zstdBlock = 256, 64 << 10
	if (len(joined) >= longRow*count || e.Effort.Thrifty && len(joined) > zstdBlock) && e.Bulk.Level != e.Text.Level {
		return &e.Bulk
	}
	return &e.Text
}

// numbers codes the joined rows as 16-bit numbers.
func (e *Encoder) numbers(rows []Span) {
	defer e.bytes.release(e.bytes.used)
	e.op(rowsNumbers)
	joined := e.join(rows, e.sizes(rows))
	chunk := e.words.take(min(len(joined)/2, maxBlockCount))
	for ; len(joined) >= 2; joined = joined[2*len(chunk):] {
		chunk = chunk[:min(len(joined)/2, len(chunk))]
		for i := range chunk {
			chunk[i] = uint64(le.Uint16(joined[2*i:]))
		}
		e.ints(chunk, 2, anyTransform, 0)
	}
	e.out = append(e.out, joined...)
}

// front leaves out what each row shares with the start of the one before.
func (e *Encoder) front(rows []Span, p rowsPlan) {
	shared, suffixes := e.words.take(len(rows)), e.spans.take(len(rows))
	var before []byte
	for i, row := range rows {
		n := uint32(CommonPrefix(row.In(e.buf), before))
		before, shared[i], suffixes[i] = row.In(e.buf), uint64(n), Span{row.at + n, row.size - n}
	}
	e.op(rowsFront)
	e.ints(shared, lengthWidth, forCounts, 0)
	e.rows(suffixes, p.below(rowsFront))
}

// rowDictionary codes each distinct row once, unless too few of them repeat.
func (e *Encoder) rowDictionary(rows []Span, p rowsPlan) bool {
	// Repeats grow more likely with each row, so the early checks ask for few.
	nextCheck, limit := min(128, len(rows)), min(2*len(rows)/3, 1<<16-2)
	slotBits := uint(bits.Len(uint(2 * limit)))
	slots := e.emptySlots(slotBits)
	entries, indexes := e.spans.take(limit)[:0], e.words.take(len(rows))
	buf, keys := e.buf, e.words.take(limit)
	var before Span
	var beforeIndex uint64
	for i, row := range rows {
		if i == nextCheck {
			if repeats := i - len(entries); repeats < min(i/4, i*i/len(rows)) || e.Effort.Fast && repeats < i/2 {
				return false
			}
			nextCheck *= 2
		}
		if i > 0 && row.size == before.size && sameBytes(buf, row, before) {
			indexes[i] = beforeIndex
			continue
		}
		key := rowKey(buf, row)
		slot := key >> ((64 - slotBits) & 63)
		for probes := 0; slots[slot] != 0; probes++ {
			if j := slots[slot] - 1; keys[j] == key && entries[j].size == row.size && sameBytes(buf, row, entries[j]) {
				break
			} else if slot = (slot + 1) & uint64(len(slots)-1); probes == maxProbes {
				slots[slot] = 0
			}
		}
		if indexes[i] = uint64(slots[slot]); slots[slot] == 0 {
			if len(entries) == limit {
				return false
			}
			keys[len(entries)] = key
			entries = append(entries, row)
			slots[slot] = uint16(len(entries))
		}
		before, beforeIndex = row, uint64(slots[slot])
	}
	e.op(rowsDictionary, uint64(len(entries)))
	e.ints(indexes, indexWidth, forCounts, 0)
	e.rows(entries, p.below(rowsDictionary))
	return true
}

// sameBytes compares two rows of one size. It saves the call for short ones.
func sameBytes(buf []byte, a, b Span) bool {
	if a.size <= 8 {
		return (le.Uint64(buf[a.at:])^le.Uint64(buf[b.at:]))<<(64-8*a.size) == 0
	}
	if a.size <= 16 {
		return le.Uint64(buf[a.at:]) == le.Uint64(buf[b.at:]) && le.Uint64(buf[a.end()-8:]) == le.Uint64(buf[b.end()-8:])
	}
	return string(a.In(buf)) == string(b.In(buf))
}

// rowKey is a hash that is quicker than hashRow for short rows.
func rowKey(buf []byte, row Span) uint64 {
	b := buf[row.at:]
	switch {
	case row.size <= 8:
		return hash(le.Uint64(b)<<(64-8*row.size) | uint64(row.size))
	case row.size > 32:
		return xxhash.Sum64(b[:row.size])
	}
	last := row.size - 8
	high, low := bits.Mul64(le.Uint64(b)^hash(le.Uint64(b[min(8, last):])), le.Uint64(b[last:])^hash(le.Uint64(b[min(16, last):])+1))
	return hash(high ^ low + uint64(row.size))
}

func (e *Encoder) hashRow(row Span) uint64 {
	if row.size > 8 {
		return xxhash.Sum64(row.In(e.buf))
	}
	return hash(le.Uint64(e.buf[row.at:])<<(64-8*row.size) | uint64(row.size))
}

// partition codes the rows of each class on their own, with code.
func (e *Encoder) partition(rows []Span, classes []uint64, classCount int, code func(class int, rows []Span)) {
	var ends [maxClasses + 1]int
	for _, class := range classes {
		ends[uint8(class)+1]++
	}
	for class := range classCount {
		ends[class+1] += ends[class]
	}
	sorted := e.spans.take(len(rows))
	for i, class := range classes {
		sorted[ends[uint8(class)]] = rows[i]
		ends[uint8(class)]++
	}
	e.op(rowsPartition, uint64(classCount))
	e.ints(classes, 1, forCounts, 0)
	start := 0
	for class, end := range ends[:classCount] {
		code(class, sorted[start:end])
		start = end
	}
}

// partitionBySize gives each common size its own class. Class 0 has the other rows.
func (e *Encoder) partitionBySize(rows []Span, p rowsPlan) bool {
	const longest = 2 * lookBytes
	var counts [longest + 1]int32
	for _, row := range rows {
		counts[min(row.size, longest)]++
	}
	var classOf [longest + 1]uint8
	classCount := 1
	for size, count := range counts[:longest] {
		if int(count) >= 24+size/2 && classCount < maxClasses {
			classOf[size] = uint8(classCount)
			classCount++
		}
	}
	if classCount == 1 {
		return false
	}
	classes := e.words.take(len(rows))
	for i, row := range rows {
		classes[i] = uint64(classOf[min(row.size, longest)])
	}
	p = p.below(rowsPartition)
	p.tried |= 1<<rowsDictionary | 1<<rowsFront
	e.partition(rows, classes, classCount, func(_ int, rows []Span) { e.rows(rows, p) })
	return true
}

// partitionByBitmap gives each common bitmap its own class, since its rows have
// the same fields. Class 0 has the other rows.
func (e *Encoder) partitionByBitmap(rows []Span, p rowsPlan) {
	const slotBits, common = 12, 48
	var counts [1 << slotBits]uint16
	classes := e.words.take(len(rows))
	for i, row := range rows {
		// Bitmaps that collide share a class, which costs only size.
		classes[i] = e.hashRow(Span{row.at, min(row.size, p.bitmapSize())}) >> (64 - slotBits)
		counts[classes[i]] = min(counts[classes[i]]+1, common)
	}
	var classOf [1 << slotBits]uint8
	classCount := 1
	for i, slot := range classes {
		if counts[slot] == common && classOf[slot] == 0 && classCount < maxClasses {
			classOf[slot] = uint8(classCount)
			classCount++
		}
		classes[i] = uint64(classOf[slot])
	}
	p = p.below(rowsPartition)
	e.partition(rows, classes, classCount, func(_ int, rows []Span) { e.rows(rows, p) })
}
