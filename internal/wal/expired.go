package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// expiredFolder has an empty object for each stretch of WAL that was removed on purpose.
const expiredFolder = "pgcinch.expired/"

// ErrExpired is a kind of ErrGap.
var ErrExpired = errors.New("that WAL has been expired")

// Stretch is the places from First up to End, which is not in it. A place is a walfile.Name's.
type Stretch struct{ First, End uint64 }

// expiry is a stretch that has been given up on the timelines up to one. A recovery of an old
// backup starts a later timeline at the same places, and its segments are needed all the same.
type expiry struct {
	Stretch
	upTo uint32
}

const everyTimeline = math.MaxUint32

func (e expiry) object() string {
	name := fmt.Sprintf("%s%016X-%016X", expiredFolder, e.First, e.End)
	if e.upTo == everyTimeline {
		return name
	}
	return fmt.Sprintf("%s-%08X", name, e.upTo)
}

// Expired is the WAL that has been given up on purpose.
type Expired map[uint32]Stretches // by the last timeline on which they are

func expiredOf(records []expiry) Expired {
	e := Expired{}
	for _, r := range records {
		e[r.upTo] = append(e[r.upTo], r.Stretch)
	}
	for upTo := range e {
		e[upTo] = merged(e[upTo])
	}
	return e
}

// Has reports whether a file lies in WAL that has been given up.
func (e Expired) Has(name walfile.Name) bool {
	for upTo, stretches := range e {
		if name.Timeline <= upTo && stretches.Has(name.Place) {
			return true
		}
	}
	return false
}

func (e Expired) on(timeline uint32) Stretches {
	var all []Stretch
	for upTo, stretches := range e {
		if timeline <= upTo {
			all = append(all, stretches...)
		}
	}
	return merged(all)
}

// records leaves out those that say no more than the records for later timelines do.
func (e Expired) records() (all []expiry) {
	for _, upTo := range slices.Sorted(maps.Keys(e)) {
		for _, s := range e[upTo] {
			if upTo == everyTimeline || !slices.ContainsFunc(e.on(upTo+1), func(wider Stretch) bool { return wider.First <= s.First && s.End <= wider.End }) {
				all = append(all, expiry{s, upTo})
			}
		}
	}
	return all
}

// Stretches are in order, and no two touch.
type Stretches []Stretch

// Has reports whether a place lies in one of them.
func (s Stretches) Has(place uint64) bool {
	i, _ := slices.BinarySearchFunc(s, place+1, func(s Stretch, end uint64) int { return cmp.Compare(s.End, end) })
	return i < len(s) && s[i].First <= place
}

// covers reports whether a file was given up by an archive whose timelines' last segments are at ends.
// A timeline that goes on at places that are recorded already has new segments all the same.
func (e Expired) covers(name walfile.Name, ends map[uint32]uint64) bool {
	if name.Kind != walfile.Segment || !e.Has(name) {
		return name.Kind != walfile.History && e.Has(name)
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
func (a *Archive) Expired(ctx context.Context) (Expired, error) {
	recorded, err := a.listExpired(ctx)
	return expiredOf(recorded), err
}

// explain finds out whether a gap was made on purpose.
func (a *Archive) explain(ctx context.Context, gap *gapError) error {
	expired, err := a.Expired(ctx)
	gap.expired = gap.missing.Kind == walfile.Segment && expired.Has(gap.missing)
	return err
}

func (a *Archive) listExpired(ctx context.Context) (recorded []expiry, _ error) {
	for object, err := range a.core.Store.List(ctx, expiredFolder, "") {
		if err != nil {
			return nil, err
		}
		s := expiry{upTo: everyTimeline}
		_, _ = fmt.Sscanf(object.Name, expiredFolder+"%016X-%016X-%08X", &s.First, &s.End, &s.upTo) // the last part may be absent
		if s.object() == object.Name {
			recorded = append(recorded, s)
		}
	}
	return recorded, nil
}

// recordExpired adds stretches of every timeline to the record, before their WAL is removed. It writes the merged
// stretches before it removes their parts. The caller holds the upkeep lease.
func (a *Archive) recordExpired(ctx context.Context, stretches ...Stretch) error {
	recorded, err := a.listExpired(ctx)
	if err != nil {
		return err
	}
	return a.extendExpired(ctx, recorded, stretches, everyTimeline)
}

func (a *Archive) extendExpired(ctx context.Context, recorded []expiry, stretches []Stretch, upTo uint32) error {
	expired := expiredOf(recorded)
	expired[upTo] = merged(slices.Concat(expired[upTo], stretches))
	all := expired.records()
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
