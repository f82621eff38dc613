package page

// Pile stacks items downwards, as a page does.
type Pile struct {
	memory   []byte
	top      int // where the last item starts
	overflow bool
	own      [1 << 16]byte
}

// Push returns room for an item of length bytes, less than Size, and its
// padding. If the pile is full, the room is not part of it.
func (p *Pile) Push(length int) []byte {
	length = Align(length)
	if length > p.top {
		p.overflow = true
		return p.own[:length]
	}
	p.top -= length
	return p.memory[p.top:][:length]
}

// Bytes returns the items, the last one first, and whether they all fitted.
func (p *Pile) Bytes() ([]byte, bool) { return p.memory[p.top:], !p.overflow }

// A Builder makes a page from its parts.
type Builder struct {
	// Items takes the items in the order of their line pointers.
	Items Pile
	// Pointers are the line pointers. The Builder sets the offsets of those with items.
	Pointers []Pointer

	offsets [MaxItems]uint16
}

// Reset starts a page in the Builder's own memory.
func (b *Builder) Reset() { b.ResetIn(b.Items.own[:]) }

// ResetIn starts a page whose items are stacked at the end of memory. If that is the page's
// memory up to its special space, and its items are in order, Fill need not copy them.
func (b *Builder) ResetIn(memory []byte) {
	b.Items.memory, b.Items.top, b.Items.overflow = memory, len(memory), false
	b.Pointers = b.Pointers[:0]
}

// Append appends the image of a page with p's Header, Free, Special and Ranks,
// which must be a permutation. It fails if the parts do not make up a page.
func (b *Builder) Append(dst []byte, p *Page, hasHole bool) ([]byte, bool) {
	items, ok := b.Items.Bytes()
	lower, upper := HeaderSize+pointerSize*len(b.Pointers), Size-len(p.Special)-len(items)
	if !ok || upper < lower || !hasHole && len(p.Free) != upper-lower {
		return dst, false
	}
	start := len(dst)
	if dst = append(dst, make([]byte, lower)...); !hasHole {
		dst = append(dst, p.Free...)
	}
	dst = append(append(dst, items...), p.Special...)
	b.arrange(dst[len(dst)-(Size-upper):], items, p.Ranks, upper)
	p.putStart(dst[start:], b.Pointers, upper)
	return dst, true
}

// Fill is like Append, but writes a whole page in place, and leaves its free space to the caller.
func (b *Builder) Fill(dst *[Size]byte, p *Page) bool {
	items, ok := b.Items.Bytes()
	upper := Size - len(p.Special) - len(items)
	if !ok || upper < 0 {
		return false
	}
	if len(p.Ranks) == 0 && len(items) > 0 && &items[0] != &dst[upper] {
		copy(dst[upper:], items)
	}
	b.arrange(dst[upper:], items, p.Ranks, upper)
	return p.PutFrame(dst, b.Pointers, upper)
}

// arrange sets the offsets of the line pointers. If there are ranks, it also copies each item to its place in dst, which starts at upper.
func (b *Builder) arrange(dst, items []byte, ranks []uint16, upper int) {
	next := len(items)
	if len(ranks) == 0 {
		next += upper
		for i, lp := range b.Pointers {
			if size := Align(lp.Length()); size > 0 {
				next -= size
				b.Pointers[i] = lp | Pointer(next)
			}
		}
		return
	}
	b.placeByRank(ranks, upper+len(items))
	for i, lp := range b.Pointers {
		if size := Align(lp.Length()); size > 0 {
			offset := int(b.offsets[ranks[0]])
			next, ranks = next-size, ranks[1:]
			copy(dst[offset-upper:], items[next:next+size])
			b.Pointers[i] = lp | Pointer(offset)
		}
	}
}

// placeByRank works out the offset of the item of each rank.
func (b *Builder) placeByRank(ranks []uint16, special int) {
	offsets := b.offsets[:len(ranks)]
	for _, lp := range b.Pointers {
		if lp.Length() > 0 {
			offsets[ranks[0]], ranks = uint16(Align(lp.Length())), ranks[1:]
		}
	}
	for rank, size := range offsets {
		special -= int(size)
		offsets[rank] = uint16(special)
	}
}

// PutFrame writes all of a page but its items and free space: p's Header and Special, and
// the line pointers. It fails if they do not fit around items that start at upper.
func (p *Page) PutFrame(dst *[Size]byte, pointers []Pointer, upper int) bool {
	if upper < HeaderSize+pointerSize*len(pointers) || upper > Size-len(p.Special) {
		return false
	}
	p.putStart(dst[:], pointers, upper)
	copy(dst[Size-len(p.Special):], p.Special)
	return true
}

// putStart writes the header and the line pointers.
func (p *Page) putStart(dst []byte, pointers []Pointer, upper int) {
	lower := HeaderSize + pointerSize*len(pointers)
	header := le.AppendUint32(le.AppendUint32(dst[:0], uint32(p.Header.LSN>>32)), uint32(p.Header.LSN))
	for _, field := range [...]int{int(p.Header.Checksum), int(p.Header.Flags), lower, upper, Size - len(p.Special), int(p.Header.Flags >> 16)} {
		header = le.AppendUint16(header, uint16(field))
	}
	le.AppendUint32(header, p.Header.PruneXid)
	dst = dst[HeaderSize:lower]
	for i, lp := range pointers {
		le.PutUint32(dst[pointerSize*i:][:pointerSize], uint32(lp))
	}
}
