package page

// TID is an ItemPointerData: a tuple's block and line pointer number.
type TID struct {
	Block  uint32
	Offset uint16
}

// TIDSize is the length of a stored TID.
const TIDSize = 6

// ReadTID reads the TID at the start of b.
func ReadTID(b []byte) TID {
	halves := le.Uint32(b)
	return TID{halves<<16 | halves>>16, le.Uint16(b[4:])}
}

// Put writes t at the start of b.
func (t TID) Put(b []byte) {
	le.PutUint32(b, t.Block<<16|t.Block>>16)
	le.PutUint16(b[4:], t.Offset)
}

// Masks are a heap tuple's t_infomask2 and, in the upper half, its t_infomask.
type Masks uint32

// Bits of Masks, from htup_details.h.
const (
	AttributeCount Masks = 0x07FF
	HasNulls       Masks = 0x0001 << 16
	Updated        Masks = 0x2000 << 16
)

// HeaderSize returns the t_hoff that goes with m.
func (m Masks) HeaderSize() int {
	if m&HasNulls == 0 {
		return Align(HeapHeaderSize)
	}
	return Align(HeapHeaderSize + int(m&AttributeCount+7)/8)
}

// The fixed part of HeapTupleHeaderData ends with the masks and t_hoff. WAL
// records leave out what comes before those.
const (
	HeapHeaderSize   = 23
	LoggedHeaderSize = 5
	loggedAt         = HeapHeaderSize - LoggedHeaderSize
)

// HeapHeader is the fixed part of a heap tuple's header.
type HeapHeader struct {
	Xmin, Xmax, Cid uint32
	Ctid            TID
	Masks           Masks
}

// ReadHeapHeader reads the header of a tuple that IsHeapTuple accepts.
func ReadHeapHeader(b []byte) HeapHeader {
	b = b[:HeapHeaderSize]
	return HeapHeader{le.Uint32(b), le.Uint32(b[4:]), le.Uint32(b[8:]), ReadTID(b[12:]), ReadMasks(b[loggedAt:])}
}

// Put writes h at the start of b.
func (h *HeapHeader) Put(b []byte) {
	b = b[:HeapHeaderSize]
	le.PutUint32(b, h.Xmin)
	le.PutUint32(b[4:], h.Xmax)
	le.PutUint32(b[8:], h.Cid)
	h.Ctid.Put(b[12:])
	AppendLoggedHeader(b[:loggedAt], h.Masks)
}

// A HeapTemplate is the fixed header of a heap tuple, but for the offset in its ctid.
type HeapTemplate struct{ xids, cidAndBlock, masks uint64 }

// templateMasks selects the masks and t_hoff in the header's third word.
const templateMasks = 0x00FF_FFFF_FFFF_0000

// ReadHeapTemplate reads the template of a tuple with its padding.
func ReadHeapTemplate(item []byte) HeapTemplate {
	item = item[:24]
	return HeapTemplate{le.Uint64(item), le.Uint64(item[8:]), le.Uint64(item[16:]) & templateMasks}
}

// Matches reports whether a tuple with its padding has the template, and this offset in its ctid.
func (t *HeapTemplate) Matches(item []byte, offset int) bool {
	item = item[:24]
	return le.Uint64(item) == t.xids && le.Uint64(item[8:]) == t.cidAndBlock && le.Uint64(item[16:])&(templateMasks|0xFFFF) == t.masks|uint64(offset)
}

// Put writes the header of a tuple with its padding, and a zero after it.
func (t *HeapTemplate) Put(item []byte, offset int) {
	item = item[:24]
	le.PutUint64(item, t.xids)
	le.PutUint64(item[8:], t.cidAndBlock)
	le.PutUint64(item[16:], t.masks|uint64(offset))
}

// Row returns all that follows the fixed header of a heap tuple: null bitmap, padding and data.
func Row(tuple []byte) []byte { return tuple[min(len(tuple), HeapHeaderSize):] }

// ReadMasks reads the masks of a tuple as WAL records have it.
func ReadMasks(logged []byte) Masks { return Masks(le.Uint32(logged)) }

// AppendLoggedHeader appends an xl_heap_header.
func AppendLoggedHeader(dst []byte, m Masks) []byte {
	return append(le.AppendUint32(dst, uint32(m)), byte(m.HeaderSize()))
}

// IsLoggedTuple reports whether b starts with an xl_heap_header whose t_hoff follows from its masks.
func IsLoggedTuple(b []byte) bool {
	return len(b) >= LoggedHeaderSize && b[4] == byte(ReadMasks(b).HeaderSize())
}

// IsHeapTuple is IsLoggedTuple for a tuple on a page.
func IsHeapTuple(b []byte) bool { return len(b) >= HeapHeaderSize && IsLoggedTuple(b[loggedAt:]) }

// IndexHeaderSize is the length of IndexTupleData: a TID, and the size and flags.
const IndexHeaderSize = 8

// IndexFlagsShift is where the three flags start in t_info, above the size.
const IndexFlagsShift = 13

// IndexAlternate is the flag of a btree tuple whose TID is not a heap tuple's.
const IndexAlternate = 1

// isPosting marks, in such a TID's offset, a tuple that ends with a list of TIDs.
const isPosting = 0x2000

// MaxPostings is the most TIDs that a posting tuple can claim.
const MaxPostings = 0x0FFF

// IndexTupleSize returns the size that the index tuple at the start of b claims,
// or 0 if b cannot hold one of that size.
func IndexTupleSize(b []byte) int {
	if len(b) < IndexHeaderSize {
		return 0
	}
	if size := int(le.Uint16(b[6:]) & (1<<IndexFlagsShift - 1)); size <= len(b) && size%8 == 0 {
		return size
	}
	return 0
}

// IndexFlags returns an index tuple's flags.
func IndexFlags(tuple []byte) uint32 { return uint32(le.Uint16(tuple[6:]) >> IndexFlagsShift) }

// PutIndexHeader completes an index tuple.
func PutIndexHeader(tuple []byte, tid TID, flags uint32) {
	tid.Put(tuple)
	le.PutUint16(tuple[6:], uint16(len(tuple))|uint16(flags<<IndexFlagsShift))
}

// PostingTID returns what a posting tuple has in place of a TID.
func PostingTID(listAt, count int) TID { return TID{uint32(listAt), uint16(count | isPosting)} }

// Postings returns the key and the TIDs of a tuple with the IndexAlternate flag.
// There are none unless it is a posting tuple with nothing but zeros after them.
func Postings(tuple []byte) (key, tids []byte) {
	tid := ReadTID(tuple)
	if tid.Offset&^MaxPostings != isPosting || tid.Block < IndexHeaderSize || tid.Block >= Size || tid.Block%8 != 0 {
		return nil, nil
	}
	end := int(tid.Block) + TIDSize*int(tid.Offset&MaxPostings)
	if Align(end) != len(tuple) || Padding(tuple, end) != 0 {
		return nil, nil
	}
	return tuple[IndexHeaderSize:tid.Block], tuple[tid.Block:end]
}

// Padding returns, as a number, the bytes that follow the first length bytes of a padded item.
func Padding(item []byte, length int) uint64 {
	return le.Uint64(item[len(item)-8:]) >> (8 * uint(length+8-len(item)))
}

// PutPadding sets what Padding returns. It overwrites the item's last 8 bytes,
// so it comes before the item is written.
func PutPadding(item []byte, length int, padding uint64) {
	le.PutUint64(item[len(item)-8:], padding<<(8*uint(length+8-len(item))))
}
