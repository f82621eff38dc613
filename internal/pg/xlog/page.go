// Package xlog takes PostgreSQL's write-ahead log apart into pages and
// records, and puts it together again. It covers majors 13 to 18 on 64-bit
// little-endian machines, and uses the names of the server's source.
package xlog

import "encoding/binary"

var le = binary.LittleEndian

// Sizes of the two kinds of page header. A segment's first page has the long one.
const (
	ShortHeaderSize = 24
	LongHeaderSize  = 40
)

// PageSize is the default XLOG_BLCKSZ, and the only one whose records are parsed.
const PageSize = 8192

// Page flags, from xlog_internal.h.
const (
	flagContinues = 0x01
	flagLong      = 0x02
	// flagOverwrites is on the page that follows a record which a crash left unfinished.
	flagOverwrites = 0x08
	allPageFlags   = 0x0F
)

// Limits of wal_segment_size.
const (
	MinSegmentSize = 1 << 20
	MaxSegmentSize = 1 << 30
)

// IsSegmentSize reports whether size is one that wal_segment_size can have.
func IsSegmentSize(size int64) bool {
	return size >= MinSegmentSize && size <= MaxSegmentSize && size&(size-1) == 0
}

// Magic is XLOG_PAGE_MAGIC, which every major version changes.
type Magic uint16

var majors = map[Magic]int{0xD106: 13, 0xD10D: 14, 0xD110: 15, 0xD113: 16, 0xD116: 17, 0xD118: 18}

// Major returns the PostgreSQL version that writes m, or 0 if it is unknown.
func (m Magic) Major() int { return majors[m] }

// PageHeader is XLogPageHeaderData, with the fields of XLogLongPageHeaderData
// when the page is the first of its segment.
type PageHeader struct {
	Magic     Magic
	Flags     uint16
	Timeline  uint32
	LSN       uint64
	Remaining uint32 // bytes still to come of a record that began on an earlier page

	SystemID    uint64
	SegmentSize uint32
	PageSize    uint32
}

// IsLong reports whether the header is that of a segment's first page.
func (h PageHeader) IsLong() bool { return h.Flags&flagLong != 0 }

// Size returns the header's length in bytes.
func (h PageHeader) Size() int {
	if h.IsLong() {
		return LongHeaderSize
	}
	return ShortHeaderSize
}

// ParsePageHeader reads the header at the start of b. It checks only that the
// header is all there, so it also serves versions that are not known yet.
func ParsePageHeader(b []byte) (PageHeader, bool) {
	if len(b) < ShortHeaderSize {
		return PageHeader{}, false
	}
	h := PageHeader{
		Magic:     Magic(le.Uint16(b)),
		Flags:     le.Uint16(b[2:]),
		Timeline:  le.Uint32(b[4:]),
		LSN:       le.Uint64(b[8:]),
		Remaining: le.Uint32(b[16:]),
	}
	if h.IsLong() {
		if len(b) < LongHeaderSize {
			return PageHeader{}, false
		}
		h.SystemID, h.SegmentSize, h.PageSize = le.Uint64(b[24:]), le.Uint32(b[32:]), le.Uint32(b[36:])
	}
	return h, true
}

// IsKnown reports whether we know the records of the segment that starts with h.
func (h PageHeader) IsKnown() bool { return h.PageSize == PageSize && h.Magic.Major() != 0 }

// StartsSegment reports whether h can be the first header of a segment.
func (h PageHeader) StartsSegment() bool {
	return h.Magic>>8 == magicHigh && h.IsLong() && IsSegmentSize(int64(h.SegmentSize)) && h.LSN%uint64(h.SegmentSize) == 0
}
