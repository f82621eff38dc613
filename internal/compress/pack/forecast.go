package pack

import (
	"maps"
	"math"

	"github.com/pgcinch/pgcinch/internal/compress/replay"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

const (
	// mostCounted bounds a Forecast's memory. Beyond it, it counts for a random share of the pages.
	mostCounted = 1 << 17
	// laterImageBytes is about what the image of a known page takes in a pack.
	laterImageBytes = 16
)

// A Forecast estimates what packs would make of some WAL, without coding any. The zero value is ready to use.
type Forecast struct {
	pages   map[pageKey]sightings
	skipped uint64 // a page is counted if its hash has none of these bits
	images  int64
	work    int64
}

type sightings struct {
	images  int32
	created bool // by a record, so that no image of it is whole
}

func (k pageKey) hash() uint64 {
	const golden = 0x9E3779B97F4A7C15
	h := (uint64(k.relation[2])<<32 | uint64(k.block)) * golden
	return (h ^ h>>32) * golden >> 32
}

// Add counts a record that an xlog.Reader has read.
func (f *Forecast) Add(r *xlog.Record) {
	f.work += int64(r.Size) + recordWork
	for i := range r.Blocks {
		if len(r.Blocks[i].Image) > 0 {
			f.images++
			f.work += imageWork(r, i)
			f.count(keyOf(&r.Blocks[i]), true)
		} else if replay.Creates(r, i) {
			f.count(keyOf(&r.Blocks[i]), false)
		}
	}
}

func (f *Forecast) count(key pageKey, isImage bool) {
	if key.hash()&f.skipped != 0 {
		return
	}
	if f.pages == nil {
		f.pages = map[pageKey]sightings{}
	}
	s := f.pages[key]
	if isImage {
		s.images++
	} else if s.images == 0 {
		s.created = true
	}
	if f.pages[key] = s; len(f.pages) > mostCounted {
		f.skipped = f.skipped<<1 | 1
		maps.DeleteFunc(f.pages, func(key pageKey, _ sightings) bool { return key.hash()&f.skipped != 0 })
	}
}

// Images returns the share of the page images that packs would store whole, and the bytes of all the
// others. The records that were added are an even sample of WAL that is scale times as long.
func (f *Forecast) Images(scale float64) (wholeShare, otherBytes float64) {
	reach := min(scale, MaxWAL/float64(max(f.work, 1))) // how many such samples one pack holds
	var images, whole, once, twice float64
	for _, s := range f.pages {
		if images += float64(s.images); s.created {
			continue
		}
		whole += 1 - math.Pow(1-min(reach, 1), float64(s.images))
		switch s.images {
		case 1:
			once++
		case 2:
			twice++
		}
	}
	if images == 0 {
		return 1, 0
	}
	if reach > 1 && once > 0 {
		// Chao's estimate of the pages that the sample has missed, and how many of them the rest would meet.
		missed := once * once / (2*twice + 1)
		whole -= missed * math.Expm1(-(reach-1)*once/missed)
	}
	wholeShare = min(1, whole/(reach*images))
	return wholeShare, (1 - wholeShare) * float64(f.images) * scale * laterImageBytes
}
