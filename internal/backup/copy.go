package backup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// This file copies a backup from another archive, as it is stored.

// IDs returns those of the backups, in order. It reads no summary.
func (a *Archive) IDs(ctx context.Context) ([]manifest.ID, error) {
	ids, _, err := a.listIDs(ctx)
	return ids, err
}

// Known returns the backups that the archive has, and those that it has had and given up.
func (a *Archive) Known(ctx context.Context) (map[manifest.ID]bool, error) {
	known := map[manifest.ID]bool{}
	for object, err := range a.core.Store.List(ctx, summaryFolder, "") {
		if err != nil {
			return nil, err
		}
		idText, kind, _ := strings.Cut(path.Base(object.Name), ".")
		if id, err := manifest.ParseID(idText); err == nil && (kind == "json" || kind == "expired") {
			known[id] = true
		}
	}
	return known, nil
}

// Find reads one backup's summary. It returns storage.ErrNotFound if there is no such backup.
func (a *Archive) Find(ctx context.Context, id manifest.ID) (Listed, error) {
	summary, err := a.readSummary(ctx, id)
	if err != nil {
		return Listed{}, err
	}
	if _, err = a.core.Store.Stat(ctx, summaryFolder+id.String()+pinSuffix); errors.Is(err, storage.ErrNotFound) {
		return Listed{Summary: summary}, nil
	}
	return Listed{Summary: summary, Pinned: true}, err
}

// CopyFrom stores the keys and bundles of another archive's backup, and reports whether a private key let
// it check their content first. The caller holds the lease of Exclusively, and then calls Publish.
func (a *Archive) CopyFrom(ctx context.Context, from *Archive, summary *manifest.Summary) (checked bool, _ error) {
	held, err := bundle.List(ctx, a.core.Store)
	if err != nil {
		return false, err
	}
	if err := from.CheckPresent(ctx, summary); err != nil {
		return false, err
	}
	// Nothing is ever replaced, so damage has to be found before it is copied.
	err = from.checkBeyond(ctx, summary, held)
	if checked = err == nil; !checked && !seal.IsKeyError(err) {
		return false, err
	}
	if err := a.copyKeys(ctx, from, summary); err != nil {
		return false, err
	}
	copies, ctx := errgroup.WithContext(ctx)
	copies.SetLimit(a.core.Parallel)
	for b := range summary.Bundles.All() {
		copies.Go(func() error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			if size, ok := held[b]; ok {
				// One of another size goes on to be compared, which fails.
				if info, err := from.core.Store.Stat(ctx, bundle.Object(b)); err != nil || info.Size == size {
					return cmp.Or(err, a.core.Store.Sync(ctx, bundle.Object(b)))
				}
			}
			return a.core.CopyOnce(ctx, from.core, bundle.Object(b), func(stored []byte) error {
				if !bundle.HasFooter(stored) {
					return from.bundles.Damaged(manifest.Ref{Bundle: b}, errors.New("it has no footer"))
				}
				return nil
			})
		})
	}
	return checked, copies.Wait()
}

// copyKeys also compares those that are there, which shows that the bundles of their runs are the same.
func (a *Archive) copyKeys(ctx context.Context, from *Archive, summary *manifest.Summary) error {
	if summary.Recipients == "" {
		return nil
	}
	runs := append(slices.Collect(maps.Keys(summary.Bundles)), summary.ID)
	slices.Sort(runs)
	for _, run := range slices.Compact(runs) {
		err := a.core.CopyOnce(ctx, from.core, keyObject(run), func(stored []byte) error {
			if !seal.IsSealed(stored) {
				return from.core.Unusable(keyObject(run), errors.New("it is not an age file"))
			}
			return nil
		})
		if errors.Is(err, storage.ErrNotFound) {
			return from.core.Unusable(keyObject(run), errors.New("the file is missing"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// checkBeyond decodes the manifest, and each chunk that has a piece outside some bundles.
func (a *Archive) checkBeyond(ctx context.Context, summary *manifest.Summary, known bundle.Sizes) error {
	b, err := a.Open(ctx, summary)
	if err != nil {
		return err
	}
	files, err := b.Files(ctx)
	if err != nil {
		return err
	}
	return b.Read(ctx, files, discardBeyond(known))
}

// discardBeyond is a Destination that has the chunks in some bundles, and keeps no others.
type discardBeyond bundle.Sizes

func (d discardBeyond) Write(Extent, []byte) error { return nil }

func (d discardBeyond) Has(e Extent, _ []byte) bool {
	return !slices.ContainsFunc(e.Chunk.Links, func(link manifest.Link) bool { return !bundle.Sizes(d).Holds(link.Ref) })
}
