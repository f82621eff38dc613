package analyze

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

const (
	imageQuota     = 16_000
	holeLengthSize = 2 // only a compressed image has to state the length of its hole
	// pageOverhead is how much the pages' headers add to the bytes of records.
	pageOverhead = float64(xlog.PageSize) / (xlog.PageSize - xlog.ShortHeaderSize)
)

// imageTrials predicts the page images under each value of wal_compression.
type imageTrials struct {
	methods []method // for xlog.Pglz, LZ4 and Zstd
	// Both are indexed by how the images were written. For that setting, their size is known exactly.
	trials [xlog.Zstd + 1]*trial
	stored [xlog.Zstd + 1]int64
	magic  xlog.Magic
	// By segment: the images as they were written, and as they would be uncompressed.
	written, plain growth
}

func newImageTrials() *imageTrials {
	t := &imageTrials{methods: []method{newPglz(), newLZ4(), newZstd()}}
	for i := range t.trials {
		t.trials[i] = newTrial(imageQuota, t.methods...)
	}
	return t
}

// imageSizes returns what a block's image takes in its record, and what it would take uncompressed.
func imageSizes(b *xlog.Block) (stored, plain int) {
	stored = len(b.Image)
	if !b.Compressed {
		return stored, min(stored, xlog.PageSize)
	}
	if b.HasHole() {
		stored += holeLengthSize
	}
	return stored, max(0, xlog.PageSize-int(b.HoleLength))
}

func (t *imageTrials) add(r *xlog.Record) {
	t.magic = r.Magic
	for i := range r.Blocks {
		b := &r.Blocks[i]
		if len(b.Image) == 0 {
			continue
		}
		overhead, written := 0, b.Compression(r.Magic)
		if b.HasHole() {
			overhead = holeLengthSize
		}
		stored, plain := imageSizes(b)
		t.stored[written] += int64(stored)
		t.trials[written].offer(plain, overhead, func(dst []byte) []byte { return t.appendPlain(dst, b) })
	}
}

func (t *imageTrials) endSegment(segment int) {
	var written, plain int64
	for setting, trial := range t.trials {
		written, plain = written+t.stored[setting], plain+trial.bytes
	}
	t.written.note(segment, written)
	t.plain.note(segment, plain)
}

// bySegment returns what each segment adds to the WAL under a setting, whose total in the sample is known.
func (t *imageTrials) bySegment(wal growth, total float64) series {
	rest := float64(wal.total - t.written.total)
	return wal.plus(-1, t.written.series).plus((total-rest)/float64(max(1, t.plain.total)), t.plain.series)
}

// appendPlain appends the image of a block in the latest record, uncompressed.
func (t *imageTrials) appendPlain(dst []byte, b *xlog.Block) []byte {
	_, size := imageSizes(b)
	if !b.Compressed {
		return append(dst, b.Image[:size]...)
	}
	from := len(dst)
	dst = slices.Grow(dst, size)[:from+size]
	// The record's checksum held, so this is what a server compressed.
	t.methods[b.Compression(t.magic)-xlog.Pglz].decompress(dst[from:], b.Image)
	return dst
}

// settings returns walBytes as they would be under each setting, the first being off.
func (t *imageTrials) settings(walBytes int64, scale float64) []Setting {
	all := make([]Setting, len(t.trials))
	for setting := range all {
		sum := estimate{bytes: float64(walBytes)}
		for written, trial := range t.trials {
			images := estimate{bytes: float64(trial.bytes)}
			if setting > 0 {
				images = trial.result(setting - 1)
			}
			if images.bytes = (images.bytes - float64(t.stored[written])) * pageOverhead; setting == written {
				images.bytes = 0
			}
			sum = sum.plus(images)
		}
		all[setting] = Setting{t.name(setting), sum.times(scale).cost()}
	}
	return all
}

func (t *imageTrials) name(setting int) string {
	if setting == int(xlog.Uncompressed) {
		return "off"
	}
	return t.methods[setting-1].name
}

func (t *imageTrials) writtenWith() (names []string) {
	for setting := int(xlog.Pglz); setting < len(t.stored); setting++ {
		if t.stored[setting] > 0 {
			names = append(names, t.name(setting))
		}
	}
	if names == nil {
		return []string{t.name(int(xlog.Uncompressed))}
	}
	return names
}
