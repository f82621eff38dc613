package column

// space is where decoded rows are put.
type space struct {
	buf         []byte
	used, limit int // used <= limit, and used+Slack <= len(buf) once anything is
}

// reserve returns where n more bytes start in s.buf, which may have moved.
func (d *Decoder) reserve(s *space, n uint64) (at uint32, ok bool) {
	if !d.require(n <= uint64(s.limit-s.used)) {
		return 0, false
	}
	at = uint32(s.used)
	s.used += int(n)
	if s.used+Slack > len(s.buf) {
		grown := make([]byte, 2*(s.used+Slack))
		copy(grown, s.buf[:at])
		s.buf = grown
	}
	return at, true
}

// place sets the rows one after another in s, given their sizes, and returns all their bytes.
func (d *Decoder) place(dst []Span, sizes []uint64, s *space) ([]byte, bool) {
	total, all := uint64(0), uint64(0)
	for i, size := range sizes {
		dst[i] = Span{uint32(s.used) + uint32(total), uint32(size)}
		total += size
		all |= size
	}
	if !d.require(all>>32 == 0) {
		return nil, false
	}
	at, ok := d.reserve(s, total)
	if !ok {
		return nil, false
	}
	return s.buf[at:s.used], true
}

// rows fills dst with rows in s. Unless the decoder has failed, they all lie within it.
func (d *Decoder) rows(dst []Span, s *space, depth int) {
	if len(dst) == 0 || !d.require(depth <= maxDepth) {
		return
	}
	defer d.words.release(d.words.used)
	defer d.spans.release(d.spans.used)
	depth++
	switch d.byte() {
	case rowsConcat:
		if joined, ok := d.place(dst, d.newInts(len(dst), lengthWidth, 0), s); ok {
			d.bytes(joined)
		}
	case rowsNumbers:
		if joined, ok := d.place(dst, d.newInts(len(dst), lengthWidth, 0), s); ok {
			d.numbers(joined)
		}
	case rowsDictionary:
		d.rowDictionary(dst, s, depth)
	case rowsFront:
		d.front(dst, s, depth)
	case rowsPartition:
		d.partition(dst, s, depth)
	case rowsLayout:
		d.layout(dst, s, depth)
	case rowsTerminated:
		if d.require(d.Extended) {
			d.terminated(dst, s)
		}
	case rowsChunks:
		if d.require(d.Extended) {
			d.chunks(dst, s, depth)
		}
	case rowsValues:
		if d.require(d.Extended) {
			d.valueRows(dst, s, depth)
		}
	case rowsNumbered:
		if d.require(d.Extended) {
			d.numbered(dst, s, depth)
		}
	default:
		d.failed = true
	}
}

func (d *Decoder) newRows(n int, s *space, depth int) []Span {
	rows := d.spans.take(n)
	d.rows(rows, s, depth)
	return rows
}

func (d *Decoder) numbers(joined []byte) {
	chunk := d.words.take(min(len(joined)/2, maxBlockCount))
	for ; len(joined) >= 2; joined = joined[2*len(chunk):] {
		chunk = chunk[:min(len(joined)/2, len(chunk))]
		d.ints(chunk, 2, 0)
		for i, v := range chunk {
			le.PutUint16(joined[2*i:], uint16(v))
		}
	}
	copy(joined, d.take(len(joined)))
}

func (d *Decoder) rowDictionary(dst []Span, s *space, depth int) {
	count := d.count(len(dst))
	indexes := d.newInts(len(dst), indexWidth, 0)
	entries := d.newRows(count, s, depth)
	used := uint64(0)
	for i, index := range indexes {
		if index == 0 {
			used++
			index = used
		}
		if index > uint64(len(entries)) {
			d.failed = true
			return
		}
		dst[i] = entries[index-1]
	}
}

func (d *Decoder) front(dst []Span, s *space, depth int) {
	shared := d.newInts(len(dst), lengthWidth, 0)
	suffixes := d.newRows(len(dst), &d.parts, depth)
	sizes, before := d.words.take(len(dst)), uint64(0)
	for i, n := range shared {
		d.require(n <= before)
		before = n + uint64(suffixes[i].size)
		sizes[i] = before
	}
	if _, ok := d.place(dst, sizes, s); !ok {
		return
	}
	for i, row := range dst {
		b := row.In(s.buf)
		if i > 0 {
			copy(b[:shared[i]], s.buf[dst[i-1].at:])
		}
		copy(b[shared[i]:], suffixes[i].In(d.parts.buf))
	}
}

func (d *Decoder) partition(dst []Span, s *space, depth int) {
	classCount := d.count(maxClasses)
	classes := d.newInts(len(dst), 1, 0)
	var next [maxClasses + 1]int
	for _, class := range classes {
		if class >= uint64(classCount) {
			d.failed = true
			return
		}
		next[uint8(class)]++
	}
	sorted, start := d.spans.take(len(dst)), 0
	for class, count := range next[:classCount] {
		d.rows(sorted[start:start+count], s, depth)
		next[class] = start
		start += count
	}
	for i, class := range classes {
		dst[i] = sorted[next[uint8(class)]]
		next[uint8(class)]++
	}
}
