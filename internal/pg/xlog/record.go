package xlog

import (
	"fmt"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// RecordHeaderSize is SizeOfXLogRecord.
const RecordHeaderSize = 24

// MaxBlocks is the most block references that a record can have.
const MaxBlocks = 33

// Ids of the sub-headers that are not block references, from xlogrecord.h.
const (
	idTopXid    = 252
	idOrigin    = 253
	idLongMain  = 254
	idShortMain = 255
)

// Flags of a block reference.
const (
	BlockFork     = 0x0F
	BlockHasImage = 0x10
	BlockHasData  = 0x20
	BlockSameRel  = 0x80
)

// Extras tells which of the optional sub-headers a record has.
type Extras uint8

// The sub-headers, in the order in which they follow the block references.
const (
	HasOrigin Extras = 1 << iota
	HasTopXid
	HasShortMain
	HasLongMain
)

// Compression is how the server compressed a page image.
type Compression uint8

// The values of wal_compression.
const (
	Uncompressed Compression = iota
	Pglz
	LZ4
	Zstd
)

// Relation is RelFileLocator: tablespace, database and relfilenode.
type Relation [3]uint32

// String returns the three numbers as pg_waldump writes them.
func (r Relation) String() string { return fmt.Sprintf("%d/%d/%d", r[0], r[1], r[2]) }

// Record is a WAL record. It holds all that is needed to write the same bytes again.
type Record struct {
	LSN, Prev  uint64
	Xid        uint32
	Rmgr, Info uint8
	Extras     Extras
	Origin     uint16
	TopXid     uint32
	Blocks     []Block
	Main       []byte

	// Only a Reader sets the rest.

	// End is the server's EndRecPtr: aligned, and after a switch the start of the next segment.
	End uint64
	// Size is xl_tot_len.
	Size  int
	Magic Magic
}

// Block is a record's reference to a block of a relation.
type Block struct {
	ID, Flags  uint8
	ImageFlags uint8
	Compressed bool // what ImageFlags say, whose bits depend on the version
	Relation   Relation
	Number     uint32
	// The hole is the part of the page that the image leaves out.
	HoleOffset, HoleLength uint16
	Image, Data            []byte

	imageSize, dataSize uint16 // while parsing
}

// HasHole reports whether the block's image leaves a part of the page out.
func (b *Block) HasHole() bool { return b.ImageFlags&0x01 != 0 }

func (b *Block) storesHoleLength() bool { return b.Compressed && b.HasHole() }

// Compression returns how the image is compressed, in a log with this magic.
func (b *Block) Compression(magic Magic) Compression {
	const firstWithLZ4 = 0xD110 // PostgreSQL 15
	switch flags := b.ImageFlags; {
	case magic < firstWithLZ4:
		return Compression(flags >> 1 & 1)
	case flags&0x04 != 0:
		return Pglz
	case flags&0x08 != 0:
		return LZ4
	case flags&0x10 != 0:
		return Zstd
	}
	return Uncompressed
}

func recordCRC(raw []byte) uint32 { return simd.CRC(raw[RecordHeaderSize:], (*[20]byte)(raw)) }

// parse fills r from a whole record. It accepts only what Seal would write.
func (r *Record) parse(raw []byte, magic Magic) bool {
	if len(raw) < RecordHeaderSize || le.Uint16(raw[18:]) != 0 || le.Uint32(raw[20:]) != recordCRC(raw) {
		return false
	}
	r.Xid, r.Prev, r.Info, r.Rmgr = le.Uint32(raw[4:]), le.Uint64(raw[8:]), raw[16], raw[17]
	if r.Blocks == nil {
		r.Blocks = make([]Block, MaxBlocks)
	}

	// The sub-headers end where the payload that they have announced begins.
	rest, payload := raw[RecordHeaderSize:], 0
	blocks := r.Blocks[:MaxBlocks]
	n := 0
	for ; len(rest) > payload && rest[0] < MaxBlocks; n++ {
		if n == MaxBlocks || len(rest) < 8 {
			return false
		}
		b := &blocks[n]
		b.ID, b.Flags, b.dataSize = rest[0], rest[1], le.Uint16(rest[2:])
		b.ImageFlags, b.Compressed, b.imageSize = 0, false, 0
		if rest = rest[4:]; b.Flags&BlockHasImage != 0 {
			if len(rest) < 9 {
				return false
			}
			b.imageSize = le.Uint16(rest)
			rest = b.parseImageHeader(rest, magic)
		}
		switch {
		case b.Flags&BlockSameRel == 0 && len(rest) >= 16:
			b.Relation, rest = Relation{le.Uint32(rest), le.Uint32(rest[4:]), le.Uint32(rest[8:])}, rest[12:]
		case b.Flags&BlockSameRel != 0 && len(rest) >= 4 && n > 0:
			b.Relation = blocks[n-1].Relation
		default:
			return false
		}
		if (b.dataSize > 0) != (b.Flags&BlockHasData != 0) {
			return false
		}
		b.Number, rest = le.Uint32(rest), rest[4:]
		payload += int(b.imageSize) + int(b.dataSize)
	}
	r.Blocks = blocks[:n]

	rest, mainSize := r.parseExtras(rest, payload)
	if len(rest) != payload+mainSize {
		return false
	}
	for i := range r.Blocks {
		b := &r.Blocks[i]
		b.Image, rest = rest[:b.imageSize], rest[b.imageSize:]
		b.Data, rest = rest[:b.dataSize], rest[b.dataSize:]
	}
	r.Main = rest
	return true
}

func (b *Block) parseImageHeader(rest []byte, magic Magic) []byte {
	b.HoleOffset, b.HoleLength, b.ImageFlags = le.Uint16(rest[2:]), 0, rest[4]
	b.Compressed = b.Compression(magic) != Uncompressed
	if b.storesHoleLength() {
		b.HoleLength = le.Uint16(rest[5:])
		return rest[7:]
	}
	if b.HasHole() {
		b.HoleLength = PageSize - le.Uint16(rest)
	}
	return rest[5:]
}

func (r *Record) parseExtras(rest []byte, payload int) (_ []byte, mainSize int) {
	r.Extras = 0
	if len(rest) >= payload+3 && rest[0] == idOrigin {
		r.Extras, r.Origin, rest = HasOrigin, le.Uint16(rest[1:]), rest[3:]
	}
	if len(rest) >= payload+5 && rest[0] == idTopXid {
		r.Extras, r.TopXid, rest = r.Extras|HasTopXid, le.Uint32(rest[1:]), rest[5:]
	}
	switch {
	case len(rest) >= payload+2 && rest[0] == idShortMain:
		r.Extras |= HasShortMain
		return rest[2:], int(rest[1])
	case len(rest) >= payload+5 && rest[0] == idLongMain:
		r.Extras |= HasLongMain
		return rest[5:], int(le.Uint32(rest[1:]))
	}
	return rest, 0
}

// HeadersSize returns the length of all that precedes r's images and data. It
// depends on flags only, so the payload can be put in place before Seal.
func (r *Record) HeadersSize() int {
	return len(r.appendSubHeaders(make([]byte, RecordHeaderSize, 128)))
}

// Seal completes raw, which holds r's payload after HeadersSize free bytes, by
// writing the headers and the CRC.
func (r *Record) Seal(raw []byte) {
	le.PutUint32(raw, uint32(len(raw)))
	le.PutUint32(raw[4:], r.Xid)
	le.PutUint64(raw[8:], r.Prev)
	le.PutUint32(raw[16:], uint32(r.Info)|uint32(r.Rmgr)<<8)
	r.appendSubHeaders(raw[:RecordHeaderSize])
	le.PutUint32(raw[20:], recordCRC(raw))
}

func (r *Record) appendSubHeaders(dst []byte) []byte {
	for i := range r.Blocks {
		b := &r.Blocks[i]
		dst = le.AppendUint16(append(dst, b.ID, b.Flags), uint16(len(b.Data)))
		if b.Flags&BlockHasImage != 0 {
			dst = append(le.AppendUint16(le.AppendUint16(dst, uint16(len(b.Image))), b.HoleOffset), b.ImageFlags)
			if b.storesHoleLength() {
				dst = le.AppendUint16(dst, b.HoleLength)
			}
		}
		if b.Flags&BlockSameRel == 0 {
			dst = le.AppendUint32(le.AppendUint32(le.AppendUint32(dst, b.Relation[0]), b.Relation[1]), b.Relation[2])
		}
		dst = le.AppendUint32(dst, b.Number)
	}
	if r.Extras&HasOrigin != 0 {
		dst = le.AppendUint16(append(dst, idOrigin), r.Origin)
	}
	if r.Extras&HasTopXid != 0 {
		dst = le.AppendUint32(append(dst, idTopXid), r.TopXid)
	}
	if r.Extras&HasShortMain != 0 {
		dst = append(dst, idShortMain, byte(len(r.Main)))
	} else if r.Extras&HasLongMain != 0 {
		dst = le.AppendUint32(append(dst, idLongMain), uint32(len(r.Main)))
	}
	return dst
}
