package column

import (
	"bytes"
	"slices"
	"strconv"
)

// Many strings are a number in some fixed text: order codes, host names, addresses of pages.
// An Extended coder keeps the two apart, with numberMark in the number's place.
const (
	numberMark = 0
	maxDigits  = 18
)

// longestNumber returns the place of the first longest run of digits in text that does not start with a 0.
func longestNumber(text []byte) (start, end int) {
	for at := 0; at < len(text); at++ {
		if text[at]-'1' >= 9 {
			continue
		}
		from := at
		for at < len(text) && text[at]-'0' <= 9 && at-from < maxDigits {
			at++
		}
		if at-from > end-start {
			start, end = from, at
		}
	}
	return start, end
}

// areNumbered reports whether a sample of rows has many numbers in few texts.
func (e *Encoder) areNumbered(rows []Span) bool {
	const sampled, mostTexts, leastDigits, longest = 32, 6, 3, 128
	texts, digits := make([]uint64, 0, mostTexts), 0
	for i := range sampled {
		row := rows[samplePosition(i, sampled, len(rows))]
		if row.size > longest {
			return false
		}
		start, end := longestNumber(row.In(e.buf))
		text := hash(digest(e.buf, Span{row.at, uint32(start)})) ^ digest(e.buf, Span{row.at + uint32(end), row.size - uint32(end)})
		if digits += end - start; slices.Contains(texts, text) {
			continue
		} else if len(texts) == mostTexts {
			return false
		}
		texts = append(texts, text)
	}
	return digits >= leastDigits*sampled
}

// numbered codes the rows as texts and numbers if they are such, and reports whether it did.
func (e *Encoder) numbered(rows []Span, p rowsPlan) bool {
	if !e.Extended || p.content != Strings || len(rows) < minRelatedRows || p.depth >= maxDepth-2 || !e.areNumbered(rows) {
		return false
	}
	defer e.bytes.release(e.bytes.used)
	buf, texts, numbers := e.buf, e.spans.take(len(rows)), e.words.take(len(rows))[:0]
	marked := e.bytes.take(totalSize(rows) + Slack)[:0]
	for i, row := range rows {
		text, at := row.In(buf), len(marked)
		if bytes.IndexByte(text, numberMark) >= 0 {
			return false
		}
		start, end := longestNumber(text)
		if marked = append(marked, text[:start]...); end > start {
			number := uint64(0)
			for _, digit := range text[start:end] {
				number = 10*number + uint64(digit-'0')
			}
			marked, numbers = append(marked, numberMark), append(numbers, number)
		}
		marked = append(marked, text[end:]...)
		texts[i] = SpanOf(at, len(marked)-at)
	}
	e.op(rowsNumbered, uint64(len(numbers)))
	e.ints(numbers, 8, anyTransform, 0)
	p.depth++
	e.buf = marked[:cap(marked)]
	e.rows(texts, p)
	e.buf = buf
	return true
}

func (d *Decoder) numbered(dst []Span, s *space, depth int) {
	numbers := d.newInts(d.count(len(dst)), 8, 0)
	var digits [20]byte
	for i, row := range d.newRows(len(dst), &d.parts, depth) {
		if d.failed {
			return
		}
		text, number := row.In(d.parts.buf), digits[:0]
		before, after, marked := bytes.Cut(text, []byte{numberMark})
		if marked && d.require(len(numbers) > 0) {
			number, numbers = strconv.AppendUint(number, numbers[0], 10), numbers[1:]
		}
		size := len(before) + len(number) + len(after)
		if at, ok := d.reserve(s, uint64(size)); ok {
			dst[i] = SpanOf(int(at), size)
			_ = append(append(append(s.buf[at:at], before...), number...), after...)
		}
	}
	d.require(len(numbers) == 0)
}

func totalSize(rows []Span) (total int) {
	for _, row := range rows {
		total += int(row.size)
	}
	return total
}
