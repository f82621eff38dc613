package index

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// These reach disk. Packs have folders of their own so that a reader can list them
// after the single segments: one listing of both could miss a segment that is being packed.
const (
	packFolder = "pgcinch.packs/"
	// groupDigits of a segment's name tell the subfolder of its pack. That is 64 GiB of one timeline.
	groupDigits = 15
	packFormat  = "%24s-%24s-%dM-%d-%d.pack"
)

// Pack is an object that holds every segment from First to Last. Its name says all of this.
type Pack struct {
	First, Last walfile.Name
	SegmentSize int64
	// Oldest and Newest span the times at which the segments were first stored.
	Oldest, Newest time.Time
	Sealed         bool
}

// MayShareAPack reports whether two segments belong to one subfolder of packs.
func MayShareAPack(a, b walfile.Name) bool { return a.Text[:groupDigits] == b.Text[:groupDigits] }

func groupOf(segment walfile.Name) string { return packFolder + segment.Text[:groupDigits] + "/" }

// Object returns the pack's name in the store.
func (p Pack) Object() string {
	return groupOf(p.First) + fmt.Sprintf(packFormat, p.First.Text, p.Last.Text, p.SegmentSize>>20, p.Oldest.UnixNano(), p.Newest.UnixNano()) +
		archive.Form{Codec: archive.None, Sealed: p.Sealed}.Suffix()
}

// ParsePack accepts only what Object returns.
func ParsePack(object string) (p Pack, ok bool) {
	if !strings.HasPrefix(object, packFolder) {
		return p, false
	}
	var first, last string
	var oldest, newest int64
	stem, form := archive.CutForm(path.Base(object))
	if _, err := fmt.Sscanf(stem, packFormat, &first, &last, &p.SegmentSize, &oldest, &newest); err != nil {
		return p, false
	}
	p.First, _ = walfile.ParseAnyCase(first)
	p.Last, _ = walfile.ParseAnyCase(last)
	p.SegmentSize, p.Oldest, p.Newest, p.Sealed = p.SegmentSize<<20, time.Unix(0, oldest), time.Unix(0, newest), form.Sealed
	return p, xlog.IsSegmentSize(p.SegmentSize) && p.canName(p.First) && p.canName(p.Last) &&
		MayShareAPack(p.First, p.Last) && p.First.Place <= p.Last.Place && p.Object() == object
}

// canName reports whether a server with the pack's size of segments has one of that name.
func (p Pack) canName(n walfile.Name) bool {
	return walfile.SegmentAt(n.Timeline, n.Start(p.SegmentSize), p.SegmentSize) == n
}

func (p Pack) holds(n walfile.Name) bool {
	return p.First.Text <= n.Text && n.Text <= p.Last.Text && p.canName(n)
}

// Number returns how many of the pack's segments come before one of them.
func (p Pack) Number(segment walfile.Name) int {
	return int((segment.Start(p.SegmentSize) - p.First.Start(p.SegmentSize)) / walfile.LSN(p.SegmentSize))
}

// Segments returns how many it holds.
func (p Pack) Segments() int { return p.Number(p.Last) + 1 }

// Stored returns when one of the segments counts as stored. Taking the latest time keeps the most.
func (p Pack) Stored(segment walfile.Name) time.Time {
	if segment == p.First && segment != p.Last {
		return p.Oldest
	}
	return p.Newest
}

// Entry returns that of one of its segments.
func (p Pack) Entry(segment walfile.Name) Entry {
	return Entry{Object: p.Object(), Name: segment, Form: archive.Form{Codec: archive.Cinch, Sealed: p.Sealed}, Packed: true}
}

// Entries yields the pack's segments in order.
func (p Pack) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for e := p.Entry(p.First); yield(e) && e.Name != p.Last; {
			e.Name = e.Name.Next(p.SegmentSize)
		}
	}
}

// Pack returns the pack of an entry that is Packed.
func (e Entry) Pack() Pack {
	p, _ := ParsePack(e.Object)
	return p
}

// packsNear returns the packs of a segment's subfolder. Other files have none.
func (x Index) packsNear(ctx context.Context, name walfile.Name) (packs []Pack, err error) {
	if name.Kind != walfile.Segment {
		return nil, nil
	}
	err = x.each(ctx, groupOf(name), "", func(o storage.Object) bool {
		if p, ok := ParsePack(o.Name); ok {
			packs = append(packs, p)
		}
		return true
	})
	return packs, err
}

// withPacks adds the packs, in order, after a listing of all else. It lists them before it
// and after it, and so misses no segment that is being unpacked or packed meanwhile.
func (x Index) withPacks(ctx context.Context, others iter.Seq2[storage.Object, error]) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		packs := map[string]storage.Object{}
		err := x.listPacks(ctx, packs)
		if err == nil {
			for o, err := range others {
				if !yield(o, err) || err != nil {
					return
				}
			}
			err = x.listPacks(ctx, packs)
		}
		if err != nil {
			yield(storage.Object{}, err)
			return
		}
		for _, name := range slices.Sorted(maps.Keys(packs)) {
			if !yield(packs[name], nil) {
				return
			}
		}
	}
}

// listPacks adds to found. Each object's Stat goes on telling what was seen now.
func (x Index) listPacks(ctx context.Context, found map[string]storage.Object) error {
	var mu sync.Mutex
	add := func(o storage.Object) bool {
		if info, err := o.Stat(); !errors.Is(err, storage.ErrNotFound) {
			o.Stat = func() (storage.Info, error) { return info, err }
			mu.Lock()
			defer mu.Unlock()
			found[o.Name] = o
		}
		return true
	}
	var listings errgroup.Group
	listings.SetLimit(foldersAtOnce)
	err := x.each(ctx, packFolder, "", func(o storage.Object) bool {
		if !o.Folder {
			return add(o)
		}
		listings.Go(func() error { return x.each(ctx, o.Name+"/", "", add) })
		return true
	})
	return errors.Join(err, listings.Wait())
}
