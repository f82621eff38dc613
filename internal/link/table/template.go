package table

import (
	"bytes"

	"github.com/pgcinch/pgcinch/internal/compress/column"
)

// A template is the text that a column's cells have in common, as JSON objects
// have their keys: a start, the literals between the slots, and an end. What
// fills a slot is a cell of a column of its own, and may have a type.
type template [][]byte

const maxSlots = 256

func (t template) slots() int { return len(t) - 1 }

// learnTemplate returns nil unless the cells share two or more keys.
func learnTemplate(sample [][]byte) template {
	if len(sample) < 2 {
		return nil
	}
	// rests are what follows the latest literal in each cell.
	rests, places := append([][]byte(nil), sample...), make([]int, len(sample))
	t := template{sample[0][:0]}
	for from := 0; t.slots() < maxSlots-1; {
		start, end := nextKey(rests[0][from:])
		if end == 0 {
			break
		}
		key := rests[0][from+start : from+end]
		if from += end; !findInAll(places, rests, key) {
			continue
		}
		before := sharedPunctuation(rests, func(i, n int) int { return places[i] - 1 - n })
		after := sharedPunctuation(rests, func(i, n int) int { return places[i] + len(key) + n })
		t, from = append(t, rests[0][places[0]-before:places[0]+len(key)+after]), 0
		for i := range rests {
			rests[i] = rests[i][places[i]+len(key)+after:]
		}
	}
	if len(t) < 3 {
		return nil
	}
	if allStartWith(sample, t[1]) {
		t = t[1:]
	}
	ending := sharedPunctuation(rests, func(i, n int) int { return len(rests[i]) - 1 - n })
	return append(t, rests[0][len(rests[0])-ending:])
}

// nextKey returns the place of the first word that is followed by quotes and a colon, with those.
func nextKey(b []byte) (start, end int) {
	if end = bytes.Index(b, []byte(`":`)); end < 0 {
		return 0, 0
	}
	for start = end; start > 0 && b[start-1] == '"'; {
		start--
	}
	for start > 0 && !isPunctuation(b[start-1]) {
		start--
	}
	return max(start-1, 0), end + 2
}

func isPunctuation(c byte) bool { return bytes.IndexByte([]byte(` ",:[]{}`), c) >= 0 }

func findInAll(places []int, cells [][]byte, key []byte) bool {
	for i, cell := range cells {
		if places[i] = bytes.Index(cell, key); places[i] < 0 {
			return false
		}
	}
	return true
}

func allStartWith(cells [][]byte, prefix []byte) bool {
	for _, cell := range cells {
		if !bytes.HasPrefix(cell, prefix) {
			return false
		}
	}
	return true
}

// sharedPunctuation counts how long the cells have the same punctuation, where cell i has its n-th byte at place(i, n).
func sharedPunctuation(cells [][]byte, place func(i, n int) int) int {
	for n := 0; ; n++ {
		for i, cell := range cells {
			if at := place(i, n); at < 0 || at >= len(cell) || !isPunctuation(cell[at]) || cell[at] != cells[0][place(0, n)] {
				return n
			}
		}
	}
}

// appendSlots appends what fills the slots of the cell at a place of data, if it fits the template.
func (t template) appendSlots(slots []column.Span, data []byte, place column.Span) ([]column.Span, bool) {
	rest, starts := bytes.CutPrefix(place.In(data), t[0])
	rest, ends := bytes.CutSuffix(rest, t[len(t)-1])
	if !starts || !ends {
		return slots, false
	}
	filled, at := slots, cap(data)-cap(rest)
	for _, literal := range t[1 : len(t)-1] {
		size := bytes.Index(rest, literal)
		if size < 0 {
			return slots, false
		}
		filled = append(filled, column.SpanOf(at, size))
		rest, at = rest[size+len(literal):], at+size+len(literal)
	}
	return append(filled, column.SpanOf(at, len(rest))), true
}
