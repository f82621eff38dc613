package backup_test

import (
	"context"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// hiding leaves some names out of its listings, and their failures too if swallows is set.
type hiding struct {
	*memory
	hides    func(name string) bool
	swallows bool
}

func (h hiding) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for o, err := range h.memory.List(ctx, prefix, after) {
			if err != nil && h.swallows || err == nil && h.hides(o.Name) {
				continue
			}
			if !yield(o, err) {
				return
			}
		}
	}
}

// unpublishingLast removes summaries only after the next thing that is removed.
type unpublishingLast struct {
	*memory
	put []string
}

func (u *unpublishingLast) Remove(ctx context.Context, names ...string) error {
	if len(names) > 0 && strings.HasSuffix(names[0], backup.SummarySuffix) {
		u.put = names
		return nil
	}
	names, u.put = slices.Concat(names, u.put), nil
	return u.memory.Remove(ctx, names...)
}

// filling lists, with each segment, the one before it.
type filling struct{ *memory }

func (f filling) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for o, err := range f.memory.List(ctx, prefix, after) {
			if !yield(o, err) {
				return
			}
			if e, ok := index.Parse(o.Name); ok && e.Name.Kind == walfile.Segment {
				o.Name = index.For(walfile.SegmentAt(e.Name.Timeline, e.Name.Start(simulatedSegment)-1, simulatedSegment), e.Form, archive.NestedLayout).Object
				if !yield(o, nil) {
					return
				}
			}
		}
	}
}

type leaseless struct{ *memory }

func (leaseless) Lease(ctx context.Context, _ storage.Lease) (context.Context, func() error, error) {
	return ctx, func() error { return nil }, nil
}

func TestTheSimulationFindsPlantedFaults(t *testing.T) {
	t.Parallel()
	keys := newKeyPair(t)
	blindTo := func(part string) flaw {
		return func(m *memory) storage.Store {
			return hiding{memory: m, hides: func(name string) bool { return strings.Contains(name, part) }}
		}
	}
	for name, planted := range map[string]fault{
		"pins are overlooked":             {expire: blindTo(backup.PinSuffix)},
		"a failed listing is empty":       {expire: func(m *memory) storage.Store { return hiding{m, func(string) bool { return false }, true} }},
		"bundles go before the summary":   {expire: func(m *memory) storage.Store { return &unpublishingLast{memory: m} }},
		"no lease is taken":               {expire: func(m *memory) storage.Store { return leaseless{m} }},
		"status sees what has gone":       {status: func(m *memory) storage.Store { return filling{m} }},
		"copy overlooks history files":    {copyFrom: blindTo(".history")},
		"copy overlooks what has expired": {copyTo: blindTo("expired")},
	} {
		report := ""
		for seed := uint64(0); seed < 2000 && report == ""; seed++ {
			report = simulate(t.Context(), seed, keys, planted)
		}
		if found, _, _ := strings.Cut(report, "\n"); found == "" {
			t.Errorf("%s, and no history shows it", name)
		} else {
			t.Logf("%s: %s", name, found)
		}
	}
}
