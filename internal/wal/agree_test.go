package wal

import (
	"bytes"
	"errors"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestArchivesDisagreeOnlyOnRecordsAndForks(t *testing.T) {
	t.Parallel()
	stored := unfinished(100, 0, 7)
	flipped := bytes.Clone(stored)
	flipped[xlog.PageSize+500] ^= 1
	for name, c := range map[string]struct {
		segment   []byte
		fork      string
		takenOver bool
		want      error
	}{
		"the same":           {stored, "0/110000", false, nil},
		"another stale tail": {unfinished(100, 0, 8), "0/110000", false, nil},
		"fewer records":      {unfinished(90, 0, 8), "0/110000", false, nil},
		"damage":             {flipped, "0/110000", false, nil},
		"left behind":        {unfinished(100, 1, 7), "0/110000", true, nil},
		"another record":     {unfinished(100, 1, 7), "0/110000", false, ErrDiverged},
		"another fork":       {stored, "0/120000", false, ErrDiverged},
	} {
		a, b := newFixture(t), newFixture(t).with(settings{Codec: archive.None})
		pgtest.Must(t, errors.Join(a.push(segment1, stored), b.push(segment1, c.segment),
			a.push(history, []byte("1\t0/110000\n")), b.push(history, []byte("1\t"+c.fork+"\n"))))
		if c.takenOver {
			pgtest.Must(t, a.push("00000002"+segment1[8:], stored))
		}
		for _, both := range [][]*Archive{{a.Archive, b.Archive}, {b.Archive, a.Archive}} {
			if err := CheckAgreement(t.Context(), both); !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
	}
}

func TestACopyComparesASegmentThatArrivesFromElsewhere(t *testing.T) {
	t.Parallel()
	from, to := newFixture(t), newFixture(t)
	from.fill(1, 1, 1)
	copier, err := NewCopier(t.Context(), from.Archive, to.Archive, false)
	pgtest.Must(t, err)
	pgtest.Must(t, copier.CopyAll(t.Context(), &Copied{}))
	from.fill(1, 2, 3)
	rival := segmentOf(ourCluster, 2)
	rival[xlog.LongHeaderSize-1] ^= 1
	pgtest.Must(t, to.push(segment1[:23]+"2", rival))
	var done Copied
	if _, err := copier.CopyNext(t.Context(), &done); !errors.Is(err, ErrDiverged) || done.Files > 0 {
		t.Errorf("got %v after %d files", err, done.Files)
	}
}
