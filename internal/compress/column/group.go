package column

// A Label says what a group holds.
type Label struct {
	// Small groups of one Kind and Variant are coded together.
	Kind    uint8
	Content Content
	Variant uint16
	// Owner is for the caller's reports.
	Owner uint32
}

// group is a queue of values, which is either put or taken. A group has no name
// on disk: both sides number the groups in the order of their first use.
type group struct {
	values []uint32 // the chunk that is being filled, or all the values to take
	taken  int      // the index of the last one taken
	table  *table
	label  Label
	number int32 // counts from 1; 0 until first use
}

// Ints is a group of numbers.
type Ints struct{ group }

// Put adds a number.
func (g *Ints) Put(v uint32) {
	if len(g.values) == cap(g.values) {
		g.grow()
	}
	g.values = append(g.values, v)
}

// Take returns the next number. If there is none, the Set fails and it returns 0.
func (g *Ints) Take() uint32 { return g.take((*group).open) }

// take is given open as an argument, since the compiler would not inline it with a direct call.
func (g *group) take(open func(*group)) uint32 {
	if g.taken++; g.taken >= len(g.values) {
		open(g)
	}
	return g.values[g.taken]
}

// TakeMany returns the next n numbers, which the caller must not change. If there
// are fewer, the Set fails and it returns none.
func (g *Ints) TakeMany(n int) []uint32 { return g.takeMany(n) }

// Rows is a group of byte strings.
type Rows struct{ group }

// Put adds a row, which is a slice of the Set's buffer with its full capacity,
// and must not change until the Set has been encoded.
func (g *Rows) Put(row []byte) { g.putRow(row, (*group).grow) }

// putRow is given grow for the same reason as take is given open.
func (g *group) putRow(row []byte, grow func(*group)) {
	if len(g.values) == cap(g.values) {
		grow(g)
	}
	g.values = append(g.values, uint32(cap(g.table.buf)-cap(row)), uint32(len(row)))
}

// Take returns the next row, which the caller must not change. If there is
// none, the Set fails and it returns an empty row.
func (g *Rows) Take() []byte {
	if g.taken += 2; g.taken >= len(g.values) {
		g.open()
	}
	at := g.values[g.taken]
	return g.table.buf[at : at+g.values[g.taken+1]]
}

// A RowList is some rows of a group.
type RowList struct {
	spans []uint32
	buf   []byte
}

// TakeMany is like Ints.TakeMany.
func (g *Rows) TakeMany(n int) RowList { return RowList{g.takeMany(n), g.table.buf} }

// Len returns the number of rows.
func (l *RowList) Len() int { return len(l.spans) / 2 }

// At returns row i.
func (l *RowList) At(i int) []byte { return l.buf[l.spans[2*i]:][:l.spans[2*i+1]] }

func (g *group) takeMany(n int) []uint32 {
	if n == 0 {
		return nil
	}
	stride := g.table.stride
	if g.taken += stride; g.taken >= len(g.values) {
		g.open()
	}
	if n*stride > len(g.values)-g.taken {
		g.table.failed = true
		return nil
	}
	values := g.values[g.taken:][:n*stride]
	g.taken += len(values) - stride
	return values
}

// chunk is a piece of a group. All but a group's last are full.
type chunk struct {
	values []uint32
	next   int32
}

// entry is a group's line in the directory.
type entry struct {
	group       *group
	count, pool int
	start       int   // of its values in the table's sequence
	first, last int32 // its chunks
}

// table holds all the groups of numbers, or all those of rows.
type table struct {
	stride  int // uint32s per value
	buf     []byte
	entries []entry
	memory  stack[uint32]
	chunks  []chunk

	decoded []uint32
	opened  int
	failed  bool
}

func (t *table) reset(stride int, buf []byte) {
	clear(t.entries)
	*t = table{stride: stride, buf: buf, entries: t.entries[:0], memory: t.memory, chunks: t.chunks[:0]}
	t.memory.release(0)
}

func (g *group) grow() {
	const smallest, largest = 8, 4096
	t := g.table
	g.values = t.memory.take(min(max(2*cap(g.values), smallest), largest))[:0]
	added := int32(len(t.chunks))
	t.chunks = append(t.chunks, chunk{values: g.values[:cap(g.values)]})
	if g.number == 0 {
		t.entries = append(t.entries, entry{group: g, first: added, last: added})
		g.number = int32(len(t.entries))
	}
	e := &t.entries[g.number-1]
	t.chunks[e.last].next, e.last = added, added
	e.count += cap(g.values) / t.stride
}

var noValue [2]uint32

func (g *group) open() {
	t := g.table
	if g.taken = 0; g.number != 0 || t.opened == len(t.entries) {
		t.failed, g.values = true, noValue[:t.stride]
		return
	}
	e := &t.entries[t.opened]
	t.opened++
	e.group, g.number = g, int32(t.opened)
	g.values = t.decoded[e.start*t.stride:][:e.count*t.stride]
}
