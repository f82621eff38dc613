package pack

import "github.com/pgcinch/pgcinch/internal/pg/xlog"

// MaxWAL is how much WAL makes a pack full, if it is all of the kind that is quickest to decode.
// It bounds the time of a fetch, and what one damaged byte loses.
const MaxWAL = 4 << 30

// maxStored makes a pack full too. What shrinks little is slow to download, and much of it to decode.
const maxStored = 256 << 20

// What else takes a Reader time, counted as the bytes of WAL that take as long.
const (
	recordWork = 256
	lz4Work    = 12 << 10 // to compress a page as the server did
	slowWork   = 48 << 10 // the same with pglz or zstd
)

func imageWork(r *xlog.Record, i int) int64 {
	switch r.Blocks[i].Compression(r.Magic) {
	case xlog.Uncompressed:
		return 0
	case xlog.LZ4:
		return lz4Work
	}
	return slowWork
}

// Full reports whether the caller should close the pack and start another. Add still works.
func (w *Writer) Full() bool {
	return w.content+w.history.work >= MaxWAL || w.size >= maxStored || len(w.history.pages.numbers) == maxPages
}
