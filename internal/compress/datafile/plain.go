package datafile

import "github.com/pgcinch/pgcinch/internal/compress/general"

// EncodePlain appends a whole coding that takes no page apart. It is for a caller who has found fault with Encode's.
func EncodePlain(dst, data []byte) []byte {
	blocks := general.ZstdBlocks{Level: general.ZstdDefault}
	return blocks.Append(appendHeader(dst, kindZstd, len(data)), data)
}
