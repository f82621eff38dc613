package page

import (
	"encoding/binary"
	"slices"
)

// This file reads and writes what ginblock.h describes.

// Flags in the special space of a GIN page.
const (
	GinDeleted = 0x04 // mostly a page of the pending list that has been merged, and keeps its tuples
	GinMeta    = 0x08
	GinPending = 0x10
	// GinPostingLeaf are the flags of a posting tree's leaf.
	GinPostingLeaf = 0x83
)

// GinSpecialSize is the length of a GIN page's special space.
const GinSpecialSize = 8

// GinListsAt is where the posting lists of a posting tree's leaf start.
const GinListsAt = HeaderSize + 8

// GinFlags returns the flags of a GIN page. The pages of other indexes with as much
// special space have an id there that is above 0xF000, and yield 0 like all other bytes.
func GinFlags(im Image) uint16 {
	if len(im) < HeaderSize+GinSpecialSize || im.SpecialAt() != Size-GinSpecialSize || im[len(im)-1] != 0 {
		return 0
	}
	return uint16(im[len(im)-2])
}

// IsGist reports whether a page has the id of GiST.
func IsGist(im Image) bool { return im.SpecialAt() == Size-16 && le.Uint16(im[len(im)-2:]) == 0xFF81 }

// A Posting is a TID as the number by which GIN orders it.
type Posting uint64

const postingOffsetBits = 11

// NewPosting returns the posting of a TID.
func NewPosting(block, offset uint32) Posting {
	return Posting(block)<<postingOffsetBits | Posting(offset)
}

// Block returns the TID's block.
func (p Posting) Block() uint32 { return uint32(p >> postingOffsetBits) }

// Offset returns the TID's line pointer number.
func (p Posting) Offset() uint32 { return uint32(p) & (1<<postingOffsetBits - 1) }

// unusualPosting has the bits that this file accepts in no posting: those of blocks
// from 2^31 on, and of offsets from 1024 on. A step to another block then takes two bytes or more.
const unusualPosting = ^Posting(1<<(31+postingOffsetBits)-1) | 1<<(postingOffsetBits-1)

// A PostingList is a GinPostingList without its padding: a TID, a length, and that
// many bytes of steps from each posting to the next.
type PostingList []byte

// PostingListHeaderSize is the length of a list of one posting.
const PostingListHeaderSize = TIDSize + 2

// CutPostingList returns the list that b starts with, or nil if b is too short for it.
func CutPostingList(b []byte) PostingList {
	if len(b) < PostingListHeaderSize || len(b) < PostingListHeaderSize+int(le.Uint16(b[TIDSize:])) {
		return nil
	}
	return b[:PostingListHeaderSize+int(le.Uint16(b[TIDSize:]))]
}

// AppendTo appends the postings to dst. It accepts only a list that AppendPostingList makes again.
func (l PostingList) AppendTo(dst []Posting) ([]Posting, bool) {
	tid := ReadTID(l)
	first := NewPosting(tid.Block, uint32(tid.Offset))
	if first&unusualPosting != 0 || first.Offset() != uint32(tid.Offset) {
		return dst, false
	}
	return AppendSteps(append(dst, first), first, l[PostingListHeaderSize:])
}

// AppendSteps appends the postings that steps lead to from last.
func AppendSteps(dst []Posting, last Posting, steps []byte) ([]Posting, bool) {
	// The lengths of steps follow no pattern, so nothing here branches on them.
	n := len(dst)
	dst = slices.Grow(dst, len(steps))[:n+len(steps)]
	var all Posting
	shift := uint(0)
	for _, b := range steps {
		if b == 0 || shift > 35 {
			return dst[:n], false
		}
		last += Posting(b&0x7F) << (shift & 63)
		ends := Posting(^b >> 7)
		dst[n], all = last, all|last&-ends
		n, shift = n+int(ends), (shift+7)&uint(ends-1)
	}
	return dst[:n], shift == 0 && all&unusualPosting == 0
}

// AppendPostingList appends the list of some postings, of which there is at least one.
func AppendPostingList(dst []byte, postings []Posting) []byte {
	at := len(dst)
	dst = le.AppendUint64(dst, 0)
	TID{postings[0].Block(), uint16(postings[0].Offset())}.Put(dst[at:])
	return ExtendPostingList(dst, at, postings[0], postings[1:])
}

// ExtendPostingList adds postings to the list that starts at an offset in dst, and ends with dst and last.
func ExtendPostingList(dst []byte, at int, last Posting, postings []Posting) []byte {
	for _, p := range postings {
		step := uint64(p - last)
		if last = p; step >= 1<<21 {
			dst = binary.AppendUvarint(dst, step)
			continue
		}
		second, third := (1<<7-1-step)>>63, (1<<14-1-step)>>63
		word := step&0x7F | second<<7 | step>>7&0x7F<<8 | third<<15 | step>>14<<16
		dst = le.AppendUint32(dst, uint32(word))[:len(dst)+1+int(second+third)]
	}
	le.PutUint16(dst[at+TIDSize:], uint16(len(dst)-at-PostingListHeaderSize))
	return dst
}

// ginCompressed marks, in the block of an entry's TID, the offset of its posting list.
const ginCompressed = 1 << 31

// GinEntryTID returns what an entry has in place of a TID.
func GinEntryTID(listAt, count int) TID { return TID{ginCompressed | uint32(listAt), uint16(count)} }

// MayBeGinEntry is a quick test that few other index tuples pass.
func MayBeGinEntry(tuple []byte) bool { return tuple[1] == ginCompressed>>24 }

// GinEntry returns the key and the list of an index tuple, and how many postings it claims. The
// list is nil unless the tuple is a leaf entry with one list, and nothing but zeros after that.
func GinEntry(tuple []byte) (key []byte, list PostingList, count int) {
	tid := ReadTID(tuple)
	listAt := tid.Block ^ ginCompressed
	if listAt < IndexHeaderSize || listAt > uint32(len(tuple)) {
		return nil, nil, 0
	}
	list = CutPostingList(tuple[listAt:])
	if end := int(listAt) + len(list); list == nil || Align(end) != len(tuple) || Padding(tuple, end) != 0 {
		return nil, nil, 0
	}
	return tuple[IndexHeaderSize:listAt], list, int(tid.Offset)
}
