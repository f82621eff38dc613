// Package page takes PostgreSQL's heap and index pages apart into items, and
// builds the same bytes from them again.
package page

import "encoding/binary"

var le = binary.LittleEndian

// Sizes from bufpage.h.
const (
	Size        = 8192
	HeaderSize  = 24
	pointerSize = 4
	// MaxItems is how many line pointers fit a page.
	MaxItems = (Size - HeaderSize) / pointerSize
)

// Align rounds n up to the boundary on which items start.
func Align(n int) int { return (n + 7) &^ 7 }

// Pointer is a line pointer, ItemIdData.
type Pointer uint32

// The states of a line pointer.
const (
	Unused = iota
	Normal
	Redirect
	Dead
)

// NewPointer returns the line pointer with these fields.
func NewPointer(offset int, state uint32, length int) Pointer {
	return Pointer(uint32(offset)&0x7FFF | state&3<<15 | uint32(length)<<17)
}

// Offset is where the item starts in the page, or the target of a Redirect.
func (p Pointer) Offset() int { return int(p & 0x7FFF) }

// WithOffset returns p with another offset.
func (p Pointer) WithOffset(offset int) Pointer { return p&^0x7FFF | Pointer(offset) }

// State is Unused, Normal, Redirect or Dead.
func (p Pointer) State() uint32 { return uint32(p >> 15 & 3) }

// Length is the item's length without padding, or 0 if there is no item.
func (p Pointer) Length() int { return int(p >> 17) }

// Header is what PageHeaderData holds besides the bounds of the page's parts.
type Header struct {
	LSN      uint64
	Checksum uint16
	Flags    uint32 // pd_flags, and pd_pagesize_version above it
	PruneXid uint32
}

// Image is a page without its hole, the unused middle. It is one that Parse or
// HasValidBounds has accepted or a Builder has made, or else empty.
type Image []byte

// Lower returns pd_lower, where the line pointers end.
func (im Image) Lower() int { return int(le.Uint16(im[12:])) }

// Upper returns pd_upper, where the items start.
func (im Image) Upper() int { return int(le.Uint16(im[14:])) }

// SpecialAt returns pd_special, where the items end.
func (im Image) SpecialAt() int { return int(le.Uint16(im[16:])) }

// PruneXid returns pd_prune_xid.
func (im Image) PruneXid() uint32 { return le.Uint32(im[20:]) }

// HasValidBounds reports whether the parts that a page's header describes follow each other within a page.
func HasValidBounds(im Image) bool {
	return len(im) >= HeaderSize && im.Lower() >= HeaderSize && im.Lower()%pointerSize == 0 &&
		im.Lower() <= im.Upper() && im.Upper() <= im.SpecialAt() && im.SpecialAt() <= Size && im.SpecialAt()%8 == 0
}

// Count returns the number of line pointers.
func (im Image) Count() int {
	if len(im) == 0 {
		return 0
	}
	return (im.Lower() - HeaderSize) / pointerSize
}

// Pointer returns line pointer i, counting from 0.
func (im Image) Pointer(i int) Pointer { return Pointer(le.Uint32(im[HeaderSize+pointerSize*i:])) }

// AppendPointers appends line pointers from up to to.
func (im Image) AppendPointers(dst []Pointer, from, to int) []Pointer {
	for b := im[HeaderSize+pointerSize*from : HeaderSize+pointerSize*to]; len(b) >= pointerSize; b = b[pointerSize:] {
		dst = append(dst, Pointer(le.Uint32(b)))
	}
	return dst
}

// Item returns what p points to, with the padding after it.
func (im Image) Item(p Pointer) []byte {
	return im[p.Offset()-(Size-len(im)):][:Align(p.Length())]
}

// Find returns item i without padding, or nil if there is none within the image.
func (im Image) Find(i int) []byte {
	if i < 0 || i >= im.Count() || im.Pointer(i).Length() == 0 {
		return nil
	}
	p := im.Pointer(i)
	if p.Offset() < Size-len(im) || p.Offset()+Align(p.Length()) > Size {
		return nil
	}
	return im.Item(p)[:p.Length()]
}

// Page is a page whose items fill the space between pd_upper and pd_special exactly.
type Page struct {
	Image
	Header  Header
	Free    []byte // the unused middle, if the image has it
	Special []byte
	// Ranks is empty if each item lies below the one before. Otherwise it tells, in
	// the order of the line pointers, how many items lie above each.
	Ranks []uint16

	endingAt [Size/8 + 1]uint16 // the line pointer of the item that ends there
	rankOf   [MaxItems]uint16
}

// Parse takes image apart. It accepts only what a Builder can make again.
// holeOffset is 0 if the image is the whole page.
func (p *Page) Parse(image []byte, holeOffset int) bool {
	if !HasValidBounds(image) {
		return false
	}
	lower, upper, special := Image(image).Lower(), Image(image).Upper(), Image(image).SpecialAt()
	switch hole := Size - len(image); {
	case holeOffset == 0 && hole == 0:
		p.Free = image[lower:upper]
	case holeOffset == lower && hole == upper-lower:
		p.Free = nil
	default:
		return false
	}
	p.Image, p.Special, p.Ranks = image, image[len(image)-(Size-special):], p.Ranks[:0]
	p.Header = Header{
		LSN:      uint64(le.Uint32(image))<<32 | uint64(le.Uint32(image[4:])),
		Checksum: le.Uint16(image[8:]),
		Flags:    uint32(le.Uint16(image[10:])) | uint32(le.Uint16(image[18:]))<<16,
		PruneXid: p.PruneXid(),
	}

	next, misplaced := special, 0
	for pointers := image[HeaderSize:lower]; len(pointers) >= pointerSize; pointers = pointers[pointerSize:] {
		if lp := Pointer(le.Uint32(pointers)); lp.Length() > 0 {
			next -= Align(lp.Length())
			misplaced |= next ^ lp.Offset()
		} else if lp.Offset() != 0 && lp.State() != Redirect {
			return false
		}
	}
	return next == upper && (misplaced == 0 || p.rank(upper, special))
}

// rank follows the items down from special. Their sizes are known to add up,
// so reaching upper means having met every one.
func (p *Page) rank(upper, special int) bool {
	count := p.Count()
	for i := range count {
		if lp := p.Pointer(i); lp.Length() > 0 {
			p.endingAt[min(lp.Offset()+Align(lp.Length()), Size)/8] = uint16(i)
		}
	}
	for end, rank := special, uint16(0); end > upper; rank++ {
		i := int(p.endingAt[end/8])
		if i >= count {
			return false
		}
		lp := p.Pointer(i)
		if lp.Length() == 0 || lp.Offset()+Align(lp.Length()) != end || lp.Offset() < upper {
			return false
		}
		p.rankOf[i], end = rank, lp.Offset()
	}
	for i := range count {
		if p.Pointer(i).Length() > 0 {
			p.Ranks = append(p.Ranks, p.rankOf[i])
		}
	}
	return true
}
