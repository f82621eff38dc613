package verify

import (
	"testing"

	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

func TestSharedChunksAreNewOnceInBoundedMemory(t *testing.T) {
	const chunks, changed, backups, limit = 100, 10, 500, 150
	set, decoded := newChunkSet(limit), 0
	for b := range backups {
		for i := range chunks {
			if set.add(key(b*changed + i)) {
				decoded++
			}
		}
		if set.endBackup(); len(set.old)+len(set.now) > 2*(limit+chunks) {
			t.Fatalf("%d are remembered", len(set.old)+len(set.now))
		}
	}
	if want := chunks + (backups-1)*changed; decoded != want {
		t.Errorf("%d are decoded, want %d", decoded, want)
	}
}

func TestBlocksCoverASpanAndKeepTheirKeysAsItGrows(t *testing.T) {
	const size = 1 << 20
	path, _ := walfile.ParseHistory(1, "")
	upTo := func(end walfile.LSN) []block {
		return blocksOf([]status.Span{{Path: path, Start: 5*size + 40, ToLSN: end * size}}, size)
	}
	before, after := upTo(70), upTo(100)
	if len(before) != 3 || before[0].From != 5*size+40 || before[2].To != 70*size {
		t.Fatalf("got %+v", before)
	}
	for i, b := range before[:2] {
		if b.end != before[i+1].From || b.To <= b.end || b.key() != after[i].key() {
			t.Errorf("block %d is %+v", i, b)
		}
	}
	if before[2].key() == after[2].key() {
		t.Error("a block that has grown would be skipped")
	}
}
