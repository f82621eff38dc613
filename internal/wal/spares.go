package wal

import (
	"cmp"
	"context"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// WithSpares returns the archive with others of its cluster behind it. Fetch and Records
// take from those what it does not give, as a recovery from all of them would.
func (a *Archive) WithSpares(spares []*Archive) *Archive {
	backed := *a
	backed.spares = slices.DeleteFunc(slices.Clone(spares), func(spare *Archive) bool { return spare == a })
	return &backed
}

func (a *Archive) andSpares() Several {
	all := Several{{Archive: a.WithSpares(nil)}}
	for _, spare := range a.spares {
		all = append(all, Member{Archive: spare})
	}
	return all
}

// restoreStored is restoreOwn, and then the same for each spare.
func (f *segmentFeed) restoreStored(ctx context.Context, name walfile.Name, inOrder func()) (*replaySegment, *index.Entry, error) {
	s, later, err := f.restoreOwn(ctx, name, inOrder)
	for i := 0; s == nil && i < len(f.spares); i++ {
		spare := segmentFeed{Archive: f.spares[i], span: f.span, markers: f.markers}
		var spareErr error
		s, _, spareErr = spare.restoreOwn(ctx, name, inOrder)
		err = cmp.Or(err, spareErr)
	}
	if s != nil {
		return s, nil, nil
	}
	return nil, later, err
}

// LatestTimeline returns the highest of which the archive has any file, or 0.
func (a *Archive) LatestTimeline(ctx context.Context) (latest uint32, _ error) {
	for e, err := range a.index.Entries(ctx) {
		if err != nil {
			return 0, err
		}
		latest = max(latest, e.Name.Timeline)
	}
	return latest, nil
}
