package wal

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// noGainFolder has an empty object, FIRST-LAST, for each row of segments whose pack was no smaller than they are.
const noGainFolder = "pgcinch.nogain/"

// fewestPacked is the shortest row that has anything to gain.
const fewestPacked = 2

// packPlan is the work of one packing.
type packPlan struct {
	segmentSize int64
	// rows are consecutive segments that may share a pack.
	rows [][]storedEntry
	// leftovers are single segments that a pack holds already, as after a run that was killed.
	leftovers []leftover
	// staleNotes are about segments that have gone.
	staleNotes []string
	anySealed  bool
	// latest is the single segment that was stored last. It shows the codec and the keys that readers expect.
	latest storedEntry
}

type leftover struct {
	pack    index.Pack
	singles []storedEntry
}

func (a *Archive) planPacking(ctx context.Context, before time.Time) (plan packPlan, _ error) {
	var singles []storedEntry
	c, err := a.takeCensus(ctx, func(e storedEntry) {
		if e.Name.Kind == walfile.Segment && !e.IsVariant() && !e.Packed {
			if singles = append(singles, e); cmp.Or(e.stored.Compare(plan.latest.stored), cmp.Compare(e.Name.Text, plan.latest.Name.Text)) > 0 {
				plan.latest = e
			}
		}
	})
	if err != nil {
		return plan, err
	}
	if plan.segmentSize, err = a.segmentSize(ctx, c); err != nil {
		return plan, err
	}
	// A timeline's last segment stays single. It is what shows a fetch that a lost pack is not the end of WAL.
	singles = slices.DeleteFunc(singles, func(e storedEntry) bool { return e.Name.Place == c.timelines[e.Name.Timeline].last })
	slices.SortFunc(singles, func(a, b storedEntry) int { return strings.Compare(a.Name.Text, b.Name.Text) })

	excluded := make([]bool, len(singles))
	exclude := func(first, last string) (newly []storedEntry, covered bool) {
		i, _ := slices.BinarySearchFunc(singles, first, func(e storedEntry, name string) int { return strings.Compare(e.Name.Text, name) })
		for ; i < len(singles) && singles[i].Name.Text <= last; i++ {
			if covered = true; !excluded[i] {
				newly, excluded[i] = append(newly, singles[i]), true
			}
		}
		return newly, covered
	}
	for _, p := range c.packs {
		if left, _ := exclude(p.First.Text, p.Last.Text); len(left) > 0 {
			plan.leftovers = append(plan.leftovers, leftover{p.Pack, left})
		}
	}
	for note, err := range a.core.Store.List(ctx, noGainFolder, "") {
		if err != nil {
			return plan, err
		}
		first, last, _ := strings.Cut(strings.TrimPrefix(note.Name, noGainFolder), "-")
		if _, covered := exclude(first, last); !covered {
			plan.staleNotes = append(plan.staleNotes, note.Name)
		}
	}
	for i, e := range singles {
		hasTwin := i > 0 && singles[i-1].Name == e.Name || i+1 < len(singles) && singles[i+1].Name == e.Name
		if !excluded[i] && !hasTwin && !e.stored.IsZero() && e.stored.Before(before) {
			plan.add(e)
		}
	}
	plan.rows = slices.DeleteFunc(plan.rows, func(row []storedEntry) bool { return len(row) < fewestPacked })
	return plan, nil
}

func (p *packPlan) add(e storedEntry) {
	p.anySealed = p.anySealed || e.Sealed
	if n := len(p.rows) - 1; n >= 0 {
		if last := p.rows[n][len(p.rows[n])-1].Name; last.Next(p.segmentSize) == e.Name && index.MayShareAPack(last, e.Name) {
			p.rows[n] = append(p.rows[n], e)
			return
		}
	}
	p.rows = append(p.rows, []storedEntry{e})
}
