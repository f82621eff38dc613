package backup_test

import (
	"errors"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// One in packingShare histories packs its WAL, which takes far longer than any other step.
const packingShare = 12

// packs returns the segments of each pack, by the objects that were pushed.
func (at *site) packs() (packs [][]string) {
	for object := range at.store.objects {
		if p, ok := index.ParsePack(object); ok {
			var segments []string
			for e := range p.Entries() {
				segments = append(segments, e.As(archive.Form{Codec: archive.Zstd, Sealed: e.Sealed}, archive.NestedLayout).Object)
			}
			packs = append(packs, segments)
		}
	}
	return packs
}

func (at *site) isPacked(object string) bool {
	return slices.ContainsFunc(at.packs(), func(segments []string) bool { return slices.Contains(segments, object) })
}

func (at *site) holds(object string) bool { return at.store.has(object) || at.isPacked(object) }

// files are the store's objects as they would be with no packs.
func (at *site) files() []string {
	names := slices.DeleteFunc(at.store.names(), func(object string) bool { _, ok := index.ParsePack(object); return ok })
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(append(at.packs(), names)...))))
}

func (s *simulation) pack() {
	files := s.files()
	s.mayFail(60)
	done, err := s.open(nil, s.keys.both).Pack(s.ctx, wal.PackOptions{Before: s.store.now.Add(-time.Duration(s.Int64N(int64(2 * day)))), AnyCodec: true})
	s.store.mend()
	s.tell("pack: %v, %+v", err, done)
	s.require(err == nil || errors.Is(err, errInjected), "the packing failed")
	s.require(len(done.NoGain)+len(done.Problems) == 0, "segments were left out")
	s.require(slices.Equal(files, s.files()), "the packing has changed what the archive holds")
}
