package analyze

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

const (
	recordQuota = 2000
	// packedHeaderSize is for the method and the original length of a compressed record.
	packedHeaderSize = 8
	// Compression pays from the first class of sizes that shrinks by leastShrinking, and
	// that gives leastShare of all that can be saved.
	leastShrinking = 0.10
	leastShare     = 0.001
)

// bounds divide records into classes by their size without any compression.
var bounds = [...]int{0, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192}

// recordTrials predicts the compression of all that follows each record's fixed header.
type recordTrials struct {
	methods []method
	classes [len(bounds)]*trial
	blocks  []xlog.Block
}

func newRecordTrials() *recordTrials {
	t := &recordTrials{methods: []method{newLZ4(), newZstd()}}
	for i := range t.classes {
		t.classes[i] = newTrial(recordQuota, t.methods...)
	}
	return t
}

func (t *recordTrials) add(r *xlog.Record, images *imageTrials) {
	size := r.Size
	for i := range r.Blocks {
		stored, plain := imageSizes(&r.Blocks[i])
		size += plain - stored
	}
	class, _ := slices.BinarySearch(bounds[:], size+1)
	t.classes[class-1].offer(size-xlog.RecordHeaderSize, packedHeaderSize, func(dst []byte) []byte {
		return append(dst, t.uncompressed(*r, images)[xlog.RecordHeaderSize:]...)
	})
}

// uncompressed returns a record as a server with wal_compression off writes it.
func (t *recordTrials) uncompressed(r xlog.Record, images *imageTrials) []byte {
	t.blocks = append(t.blocks[:0], r.Blocks...)
	r.Blocks = t.blocks
	for i := range r.Blocks {
		if b := &r.Blocks[i]; b.Compressed {
			b.Image, b.Compressed = images.appendPlain(nil, b), false
		}
	}
	return r.Encode(nil)
}

// outcomes returns what each method would save. plainBytes is the WAL with no compression, already scaled up.
func (t *recordTrials) outcomes(plainBytes int64, scale float64) (all []WholeRecord) {
	for m, method := range t.methods {
		outcome := WholeRecord{Codec: method.name, Bounds: make([]Bound, len(bounds))}
		sum := estimate{bytes: float64(plainBytes)}
		var saved [len(bounds)]float64
		var allSaved float64
		for i, class := range slices.Backward(t.classes[:]) {
			change := class.result(m)
			saved[i] = float64(class.bytes) - change.bytes
			allSaved += saved[i]
			change.bytes = -saved[i] * pageOverhead
			sum = sum.plus(change.times(scale))
			outcome.Bounds[i] = Bound{bounds[i], sum.cost()}
		}
		for i, class := range t.classes {
			size := float64(class.bytes) + class.seen*xlog.RecordHeaderSize
			if saved[i] > leastShrinking*size && saved[i] > leastShare*allSaved {
				outcome.PaysFrom = new(bounds[i])
				break
			}
		}
		all = append(all, outcome)
	}
	return all
}
