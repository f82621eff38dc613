// Package mirror brings one archive up to date from another, and never removes anything.
//
// The order keeps the destination restorable at every moment: markers, history files, segments
// from the oldest on, and then each backup, whose summary comes last and only once its WAL is there.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/take"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// ErrNeedsIdentity means that files are to be encrypted anew, and cannot be decrypted.
var ErrNeedsIdentity = errors.New("is encrypted, and nothing shows that it is to the same keys")

// Result is what a round has copied.
type Result struct {
	WALFiles int64         `json:"wal_files"`
	Backups  []manifest.ID `json:"backups"`
	// Unchecked is how many of both no private key opened.
	Unchecked int64 `json:"unchecked"`
	// Problems say what was left out, and why.
	Problems []string `json:"problems"`
}

// Mirror copies from one archive to another. If the destination has public keys, it encrypts to those.
type Mirror struct {
	from, to *wal.Archive
	// What the last whole round found. Its copier is nil unless it left nothing out.
	copier *wal.Copier
	ids    []manifest.ID
}

// New returns a Mirror. It reads nothing yet.
func New(from, to *wal.Archive) *Mirror { return &Mirror{from: from, to: to} }

// Round copies all that the destination lacks and has not expired. The result counts even after an error.
func (m *Mirror) Round(ctx context.Context) (*Result, error) {
	m.copier = nil
	r := &Result{Backups: []manifest.ID{}, Problems: []string{}}
	// The backups first, so that the listing of WAL has all that they need.
	ids, err := backup.New(m.from.Core()).IDs(ctx)
	if err != nil {
		return r, err
	}
	anew, err := m.mustRekey(ctx)
	if err != nil {
		return r, err
	}
	copier, err := wal.NewCopier(ctx, m.from, m.to, anew)
	if err != nil {
		return r, err
	}
	var copied wal.Copied
	err = copier.CopyAll(ctx, &copied)
	if r.add(copied); err != nil {
		return r, err
	}
	if err = m.copyBackups(ctx, ids, anew, r); err == nil && len(r.Problems) == 0 {
		m.copier, m.ids = copier, ids
	}
	return r, err
}

// quickRound is Round with a few requests, as long as only segments have come since the last.
func (m *Mirror) quickRound(ctx context.Context) (*Result, error) {
	copier, r := m.copier, &Result{}
	if m.copier = nil; copier == nil {
		return m.Round(ctx)
	}
	ids, err := backup.New(m.from.Core()).IDs(ctx)
	if err != nil {
		return r, err
	} else if !slices.Equal(ids, m.ids) {
		return m.Round(ctx)
	}
	var copied wal.Copied
	enough, err := copier.CopyNext(ctx, &copied)
	if err == nil && !enough {
		return m.Round(ctx)
	}
	if r.add(copied); err == nil && len(r.Problems) == 0 {
		m.copier = copier
	}
	return r, err
}

func (r *Result) add(copied wal.Copied) {
	r.WALFiles, r.Unchecked = r.WALFiles+copied.Files, r.Unchecked+copied.Unchecked
	for _, err := range copied.Damaged {
		r.Problems = append(r.Problems, err.Error())
	}
}

// mustRekey reports whether files are to be encrypted anew. With no private key they can be copied only as they
// are, which is right if the keys stay the same. An age file does not name its keys, but a backup's summary does.
func (m *Mirror) mustRekey(ctx context.Context) (bool, error) {
	from, recipients := m.from.Core(), m.to.Core().Keys.Recipients()
	if recipients == "" || from.Keys.Decrypts() {
		return recipients != "", nil
	}
	markers, err := from.ReadMarkers(ctx)
	if err != nil || !markers.Sealed {
		return true, err
	}
	listed, _, err := backup.New(from).List(ctx)
	if err == nil && (len(listed) == 0 || slices.ContainsFunc(listed, func(b backup.Listed) bool { return b.Recipients != recipients })) {
		err = fmt.Errorf("the archive %s %w", from.Store.Path(""), ErrNeedsIdentity)
	}
	return false, err
}

func (m *Mirror) copyBackups(ctx context.Context, ids []manifest.ID, anew bool, r *Result) error {
	to := backup.New(m.to.Core())
	known, err := to.Known(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if known[id] {
			continue
		}
		switch err := m.copyBackup(ctx, id, anew, r); {
		case backup.IsDamage(err), errors.Is(err, backup.ErrUnlisted), errors.Is(err, storage.ErrCold), errors.Is(err, errNoWAL):
			r.Problems = append(r.Problems, fmt.Sprintf("the backup %s is not copied: %v", id, err))
		case err != nil && !errors.Is(err, errExpired):
			return fmt.Errorf("the backup %s: %w", id, err)
		}
	}
	return nil
}

var (
	errNoWAL   = errors.New("is not in the destination")
	errExpired = errors.New("it has expired")
)

func (m *Mirror) copyBackup(ctx context.Context, id manifest.ID, anew bool, r *Result) error {
	from, to := backup.New(m.from.Core()), backup.New(m.to.Core())
	b, err := from.Find(ctx, id)
	if errors.Is(err, storage.ErrNotFound) {
		return errExpired
	} else if err != nil {
		return err
	}
	// Once before the lease, which a backup that cannot be copied is not to take in each round.
	if err := cmp.Or(m.checkMarkers(ctx, b.Facts), m.checkWAL(ctx, b.Facts)); err != nil {
		return err
	}
	return to.Exclusively(ctx, func(ctx context.Context) error {
		known, err := to.Known(ctx)
		if err != nil || known[id] {
			return err
		}
		summary, checked := b.Summary, true
		if anew {
			summary, err = to.RekeyFrom(ctx, from, summary, m.to.Cache())
		} else {
			checked, err = to.CopyFrom(ctx, from, summary)
		}
		if err == nil {
			err = m.checkWAL(ctx, b.Facts)
		}
		if err == nil {
			err = to.Publish(ctx, summary, b.Pinned)
		}
		if err != nil {
			return err
		}
		if r.Backups = append(r.Backups, id); !checked {
			r.Unchecked++
		}
		return nil
	})
}

func (m *Mirror) checkMarkers(ctx context.Context, b manifest.Facts) error {
	to := m.to.Core()
	switch markers, err := to.ReadMarkers(ctx); {
	case err != nil:
		return err
	case markers.Layout < archive.NestedLayout:
		return fmt.Errorf("the archive %s %w", to.Store.Path(""), take.ErrOldLayout)
	case markers.Owner != b.SystemID:
		return fmt.Errorf("it is of the cluster with system identifier %d, whose WAL %w", b.SystemID, errNoWAL)
	}
	return nil
}

// checkWAL makes sure that the destination has the segments without which a backup cannot start.
func (m *Mirror) checkWAL(ctx context.Context, b manifest.Facts) error {
	for lsn := b.Start.SegmentStart(b.SegmentSize); lsn < cmp.Or(b.OwnWAL, b.End); lsn += walfile.LSN(b.SegmentSize) {
		// History files may be encrypted, so the source's last timeline with that segment counts.
		name := walfile.SegmentAt(b.EndTimeline, lsn, b.SegmentSize)
		for ; name.Timeline > b.StartTimeline; name = walfile.SegmentAt(name.Timeline-1, lsn, b.SegmentSize) {
			if has, err := m.from.Has(ctx, name); err != nil {
				return err
			} else if has {
				break
			}
		}
		if has, err := m.to.Has(ctx, name); err != nil {
			return err
		} else if has {
			continue
		}
		if expired, err := m.to.Expired(ctx); err != nil || expired.Has(name) {
			return cmp.Or(err, errExpired)
		}
		return fmt.Errorf("its segment %s %w", name.Text, errNoWAL)
	}
	return nil
}
