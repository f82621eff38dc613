package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// expiredFolder has an empty object for each stretch of WAL that was removed on purpose.
const expiredFolder = "pgcinch.expired/"

// ErrExpired is a kind of ErrGap.
var ErrExpired = errors.New("that WAL has been expired")

// Stretch is the places from First up to End, which is not in it, on every timeline. A place is a walfile.Name's.
type Stretch struct{ First, End uint64 }

const stretchFormat = expiredFolder + "%016X-%016X"

func (s Stretch) object() string { return fmt.Sprintf(stretchFormat, s.First, s.End) }

// Stretches are in order, and no two touch.
type Stretches []Stretch

// Has reports whether a place lies in one of them.
func (s Stretches) Has(place uint64) bool {
	i, _ := slices.BinarySearchFunc(s, place+1, func(s Stretch, end uint64) int { return cmp.Compare(s.End, end) })
	return i < len(s) && s[i].First <= place
}

// covers reports whether a file was given up by an archive whose timelines' last segments are at ends. A recovery
// of an old backup starts a timeline at places that are recorded already, and its segments are new all the same.
func (s Stretches) covers(name walfile.Name, ends map[uint32]uint64) bool {
	if name.Kind != walfile.Segment || !s.Has(name.Place) {
		return name.Kind != walfile.History && s.Has(name.Place)
	}
	if end, ok := ends[name.Timeline]; ok {
		return name.Place <= end
	}
	for timeline := range ends { // only a prune removes all of a timeline
		if timeline > name.Timeline {
			return true
		}
	}
	return false
}

func merged(all []Stretch) (s Stretches) {
	for _, next := range slices.SortedFunc(slices.Values(all), func(a, b Stretch) int { return cmp.Compare(a.First, b.First) }) {
		if last := len(s) - 1; last >= 0 && next.First <= s[last].End {
			s[last].End = max(s[last].End, next.End)
		} else if next.First < next.End {
			s = append(s, next)
		}
	}
	return s
}

// Expired returns the WAL that has been given up on purpose. Some of it may still be there,
// if the removal was interrupted or the files came later.
func (a *Archive) Expired(ctx context.Context) (Stretches, error) {
	recorded, err := a.listExpired(ctx)
	return merged(recorded), err
}

// explain finds out whether a gap was made on purpose.
func (a *Archive) explain(ctx context.Context, gap *gapError) error {
	expired, err := a.Expired(ctx)
	gap.expired = gap.missing.Kind == walfile.Segment && expired.Has(gap.missing.Place)
	return err
}

func (a *Archive) listExpired(ctx context.Context) (recorded []Stretch, _ error) {
	for object, err := range a.core.Store.List(ctx, expiredFolder, "") {
		if err != nil {
			return nil, err
		}
		var s Stretch
		if _, err := fmt.Sscanf(object.Name, stretchFormat, &s.First, &s.End); err == nil && s.object() == object.Name {
			recorded = append(recorded, s)
		}
	}
	return recorded, nil
}

// recordExpired adds stretches to the record, before their WAL is removed. It writes the merged
// stretches before it removes their parts. The caller holds the upkeep lease.
func (a *Archive) recordExpired(ctx context.Context, stretches ...Stretch) error {
	recorded, err := a.listExpired(ctx)
	if err != nil {
		return err
	}
	return a.extendExpired(ctx, recorded, stretches)
}

func (a *Archive) extendExpired(ctx context.Context, recorded, stretches []Stretch) error {
	all := merged(slices.Concat(recorded, stretches))
	for _, s := range all {
		if !slices.Contains(recorded, s) {
			if err := a.core.WriteMarker(ctx, s.object(), ""); err != nil {
				return err
			}
		}
	}
	var parts []string
	for _, s := range recorded {
		if !slices.Contains(all, s) {
			parts = append(parts, s.object())
		}
	}
	return a.core.Store.Remove(ctx, parts...)
}
