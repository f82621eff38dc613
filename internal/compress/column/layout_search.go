package column

import (
	"container/heap"
	"slices"
)

// Rows with a bitmap fall out of step at the first attribute that only some of
// them have, so their layout is searched for, attribute by attribute. A choice
// of type is refused if a sampled row cannot hold it, and otherwise charged for
// how unlike that type the bytes look. The cheapest choices that take every row
// exactly to its end are the layout.

// attributeType is a type's storage: size bytes after padding, or a counted string.
type attributeType struct{ size, alignMask uint32 }

const (
	uuidSize = 16
	nameSize = 64
)

// Among equally likely types the earlier is tried first.
var attributeTypes = [...]attributeType{{0, 0}, {4, 3}, {8, 7}, {uuidSize, 0}, {1, 0}, {2, 1}, {16, 7}, {nameSize, 0}}

func (t attributeType) appendFields(fields []field) []field {
	if t.size == 0 {
		return append(fields, fieldCounted)
	}
	for f := fieldAlign2; f <= fieldAlign8; f++ {
		if f.alignMask() == t.alignMask {
			fields = append(fields, f)
		}
	}
	for left := t.size; left > 0; left -= min(left, 8) {
		fields = append(fields, field(min(left, 8)))
	}
	return fields
}

// attribute is one that some of the sampled rows have.
type attribute struct {
	bit     uint32
	members []uint64
}

// choice is a node of the search: a type for one more attribute.
type choice struct {
	parent      *choice
	kind        attributeType
	depth, cost int
	order       int
	positions   []uint32 // in each sampled row, after the attribute
}

// choices is a heap whose first is the cheapest, and of those the deepest.
type choices []*choice

func (c choices) Len() int      { return len(c) }
func (c choices) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c choices) Less(i, j int) bool {
	a, b := c[i], c[j]
	if a, b := a.cost-2*a.depth, b.cost-2*b.depth; a != b {
		return a < b
	}
	return a.order < b.order
}
func (c *choices) Push(x any) { *c = append(*c, x.(*choice)) }
func (c *choices) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}

// sparseFields codes rows that start with a bitmap.
func (e *Encoder) sparseFields(rows []Span, p rowsPlan) {
	if slices.ContainsFunc(rows, func(row Span) bool { return row.size < p.bitmapSize() }) {
		e.strings(rows, rowsPlan{depth: p.depth})
		return
	}
	l, steps := e.newLearner(rows, paddedPhase), len(rows)
	if e.Effort.Thrifty {
		steps /= 8
	}
	if attributes, differ := e.sampledAttributes(&l, p); !differ {
		e.fields(rows, p)
	} else if parts := e.searchParts(&l, attributes, p.bitmapSize(), min(steps, maxSearchSteps)); parts != nil {
		e.fit(rows, layout{paddedPhase, p.bitmapSize(), parts}, p)
	} else {
		e.partitionByBitmap(rows, p)
	}
}

const maxSearchSteps = 2000

// searchParts returns nil if it finds no layout within a number of steps.
func (e *Encoder) searchParts(l *learner, attributes []attribute, bitmapSize uint32, steps int) []part {
	// No type has more than 8 fields.
	if len(attributes) > maxFields/8 || len(attributes) >= steps {
		return nil
	}
	defer e.positions.release(e.positions.used)
	start := &choice{positions: e.positions.take(len(l.rows))}
	for i, c := range l.rows {
		start.positions[i] = c.at + bitmapSize
	}
	open, seen := choices{start}, map[uint64]bool{}
	for ; steps > 0 && len(open) > 0; steps-- {
		c := heap.Pop(&open).(*choice)
		if c.depth == len(attributes) {
			return c.parts(attributes, len(l.rows))
		}
		for _, kind := range attributeTypes {
			mark := e.positions.used
			next := choice{parent: c, kind: kind, depth: c.depth + 1, cost: c.cost, order: len(seen)}
			next.positions = e.positions.take(len(l.rows))
			copy(next.positions, c.positions)
			if key, ok := l.follow(&next, attributes); ok && !seen[key] {
				seen[key] = true
				heap.Push(&open, new(next))
			} else {
				e.positions.release(mark)
			}
		}
	}
	return nil
}

// sampledAttributes returns the attributes that occur, and whether any of them is missing in some rows.
func (e *Encoder) sampledAttributes(l *learner, p rowsPlan) (attributes []attribute, differ bool) {
	bitmaps := e.spans.take(len(l.rows))
	for i, c := range l.rows {
		bitmaps[i] = Span{c.at, p.bitmapSize()}
	}
	for bit := uint32(1); bit <= p.attributes; bit++ {
		if members := (part{bit: bit}).members(e.words.take(len(bitmaps)), e.buf, bitmaps); len(members) > 0 {
			attributes = append(attributes, attribute{bit, members})
			differ = differ || len(members) < len(bitmaps)
			for _, i := range members {
				l.lastAttribute[i] = uint16(len(attributes))
			}
		}
	}
	return attributes, differ
}

// follow moves c's positions past its attribute, and adds its cost. The key tells c from choices that end elsewhere.
func (l *learner) follow(c *choice, attributes []attribute) (key uint64, ok bool) {
	var before uint64
	odd, strings := 0, 0
	members := attributes[c.depth-1].members
	for n, i := range members {
		row := l.rows[i]
		row.at = c.positions[i]
		body, form, isString := parseCounted(l.buf, row)
		if isString = isString && (form != countLong || body.size > maxShortSize); isString {
			strings++
		}
		if ok = isString; c.kind.size > 0 {
			body.size = c.kind.size
			body.at, ok = skipZeros(l.buf, row, c.kind.alignMask)
		}
		if last := int(l.lastAttribute[i]) == c.depth; !ok || body.end() > row.end || last != (body.end() == row.end) {
			return 0, false
		}
		c.positions[i] = body.end()
		trait, plausible := c.kind.trait(body.In(l.buf))
		if !plausible || n > 0 && trait != before {
			odd++
		}
		before = trait
	}
	if c.cost += odd; c.kind.size > 0 && strings == len(members) {
		c.cost += strings
	}
	key = uint64(c.depth)
	for _, position := range c.positions {
		key = hash(key^key>>32) + uint64(position)
	}
	return key, true
}

// trait returns what values of a type tend to have in common, and whether value could be one.
func (t attributeType) trait(value []byte) (uint64, bool) {
	switch {
	case t.size == 0:
		return 0, true
	case t.size == 1:
		return uint64(value[0] >> 1), true
	case t.size == nameSize:
		return 0, value[0] >= ' ' && le.Uint64(value[nameSize-8:]) == 0
	case t.size == uuidSize && t.alignMask == 0:
		return uint64(value[6] >> 4), value[8]>>6 == 2
	}
	// The top bits of a number: its sign, or a float's magnitude.
	magnitude := func(top byte) uint64 { return uint64(top^byte(int8(top)>>7)+4) >> 3 }
	return magnitude(value[len(value)-1])<<8 | magnitude(value[min(len(value), 8)-1]), true
}

// parts returns the layout that c and the choices before it make up.
func (c *choice) parts(attributes []attribute, sampled int) []part {
	if c.parent == nil {
		return nil
	}
	parts, bit := c.parent.parts(attributes, sampled), attributes[c.depth-1].bit
	if len(attributes[c.depth-1].members) == sampled {
		bit = 0
	}
	if len(parts) == 0 || bit != 0 || parts[len(parts)-1].bit != 0 {
		parts = append(parts, part{bit: bit})
	}
	last := &parts[len(parts)-1]
	last.fields = c.kind.appendFields(last.fields)
	return parts
}
