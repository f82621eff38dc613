package page

// Pile stacks items downwards, as a page does.
type Pile struct {
	memory   [1 << 16]byte
	size     int
	overflow bool
}

// MaxPileItem is the largest item that a line pointer can describe.
const MaxPileItem = 1<<15 - 1

// Reset empties the pile.
func (p *Pile) Reset() { p.size, p.overflow = 0, false }

// Push returns room for an item of length bytes, at most MaxPileItem, and its
// padding. If the pile is full, the room is not part of it.
func (p *Pile) Push(length int) []byte {
	length = Align(length)
	if p.size+length > len(p.memory) {
		p.overflow = true
		return p.memory[:length]
	}
	p.size += length
	return p.memory[len(p.memory)-p.size:][:length]
}

// Bytes returns the items, the last one first, and whether they all fitted.
func (p *Pile) Bytes() ([]byte, bool) { return p.memory[len(p.memory)-p.size:], !p.overflow }

// A Builder makes an Image from its parts.
type Builder struct {
	// Items takes the items in the order of their line pointers.
	Items Pile
	// Pointers are the line pointers. Append sets the offsets of those with items.
	Pointers []Pointer

	offsets [MaxItems]uint16
}

// Reset starts a page.
func (b *Builder) Reset() {
	b.Items.Reset()
	b.Pointers = b.Pointers[:0]
}

// Append appends the image of a page with p's Header, Free, Special and Ranks,
// which must be a permutation. It fails if the parts do not make up a page.
func (b *Builder) Append(dst []byte, p *Page, hasHole bool) ([]byte, bool) {
	items, ok := b.Items.Bytes()
	lower, special := HeaderSize+pointerSize*len(b.Pointers), Size-len(p.Special)
	upper := special - len(items)
	if !ok || upper < lower || !hasHole && len(p.Free) != upper-lower {
		return dst, false
	}
	dst = le.AppendUint32(le.AppendUint32(dst, uint32(p.Header.LSN>>32)), uint32(p.Header.LSN))
	for _, field := range [...]int{int(p.Header.Checksum), int(p.Header.Flags), lower, upper, special, int(p.Header.Flags >> 16)} {
		dst = le.AppendUint16(dst, uint16(field))
	}
	dst = le.AppendUint32(dst, p.Header.PruneXid)

	pointersAt := len(dst)
	dst = append(dst, make([]byte, lower-HeaderSize)...)
	if !hasHole {
		dst = append(dst, p.Free...)
	}
	itemsAt := len(dst)
	dst = append(append(dst, items...), p.Special...)

	if len(p.Ranks) > 0 {
		b.placeByRank(p.Ranks, special)
	}
	next, ranks := len(items), p.Ranks
	for i, lp := range b.Pointers {
		if size := Align(lp.Length()); size > 0 {
			next -= size
			offset := upper + next
			if len(ranks) > 0 {
				offset, ranks = int(b.offsets[ranks[0]]), ranks[1:]
				copy(dst[itemsAt+offset-upper:], items[next:next+size])
			}
			lp |= Pointer(offset)
		}
		le.PutUint32(dst[pointersAt+pointerSize*i:], uint32(lp))
	}
	return dst, true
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
