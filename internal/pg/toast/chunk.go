// Package toast reads and writes the rows of TOAST tables, and takes compressed values and
// jsonb apart so that their very bytes can be made again. docs/formats/toast.md specifies them.
package toast

import "encoding/binary"

var le = binary.LittleEndian

const (
	// Attributes is how many a TOAST table has: chunk_id, chunk_seq and chunk_data.
	Attributes = 3
	// ChunkSize is TOAST_MAX_CHUNK_SIZE, with pages of 8 KiB: the data in all but a value's last chunk.
	ChunkSize = 1996
	// ChunkHeaderSize is what comes before the data in a row: a byte of padding, the two numbers, and the data's length.
	ChunkHeaderSize = 13

	varlenaAt = 9
)

// ParseChunk reads a row, which is all that follows the fixed header of a heap tuple, as a chunk.
func ParseChunk(row []byte) (id, seq uint32, ok bool) {
	if len(row) <= ChunkHeaderSize || len(row) > ChunkHeaderSize+ChunkSize || row[0] != 0 {
		return 0, 0, false
	}
	return le.Uint32(row[1:]), le.Uint32(row[5:]), le.Uint32(row[varlenaAt:]) == uint32(len(row)-varlenaAt)<<2
}

// AppendChunk appends the row of a chunk.
func AppendChunk(dst []byte, id, seq uint32, data []byte) []byte {
	dst = le.AppendUint32(le.AppendUint32(append(dst, 0), id), seq)
	return append(le.AppendUint32(dst, uint32(ChunkHeaderSize-varlenaAt+len(data))<<2), data...)
}
