package backup

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// previous is what a new backup builds on: the last one, and the bundles of runs that were killed since.
// Any choice is safe, because every chunk is compared by its content.
type previous struct {
	backup *Backup // nil if there is none
	files  map[string]*manifest.File
	// unfinished has later versions than backup.
	unfinished map[chunkPlace]manifest.Chunk

	bundles bundle.Sizes
	// keyed are the runs whose keys are in the store. It is nil if nothing is encrypted.
	keyed map[manifest.ID]bool
	// lastExpired is the highest ID that has been removed, which must not be given again.
	lastExpired manifest.ID
	// marks are the names of the objects beside the summaries.
	marks map[string]bool
}

type chunkPlace struct {
	path  string
	index int
}

// holds reports whether the store still has a piece, and its key.
func (p *previous) holds(ref manifest.Ref) bool {
	return p.bundles.Holds(ref) && (p.keyed == nil || p.keyed[ref.Run])
}

func (p *previous) holdsChunk(c manifest.Chunk) bool {
	return !slices.ContainsFunc(c.Links, func(link manifest.Link) bool { return !p.holds(link.Ref) })
}

// survey lists what the store has, and returns the backups' IDs.
func (w *Writer) survey(ctx context.Context) (ids []manifest.ID, _ error) {
	store, p := w.archive.core.Store, &w.previous
	var listings errgroup.Group
	listings.Go(func() (err error) {
		ids, p.marks, err = w.archive.listIDs(ctx)
		return err
	})
	listings.Go(func() (err error) {
		p.bundles, err = bundle.List(ctx, store)
		return err
	})
	listings.Go(func() error {
		expired, err := w.archive.idsIn(ctx, summaryFolder, expiredSuffix)
		for id := range expired {
			p.lastExpired = max(p.lastExpired, id)
		}
		return err
	})
	if w.recipients != "" {
		listings.Go(func() (err error) {
			p.keyed, err = w.archive.idsIn(ctx, keyFolder, ".age")
			return err
		})
	}
	err := listings.Wait()
	return ids, err
}

// isLost reports whether an error means that something stored is of no use to build on, though the store works.
func isLost(err error) bool {
	return IsDamage(err) || errors.Is(err, storage.ErrCold) || errors.Is(err, ErrUnlisted)
}

// loadPrevious reads the table of the last backup, if that can be built on.
func (w *Writer) loadPrevious(ctx context.Context, last manifest.ID) error {
	log := w.archive.core.Log
	if w.previous.marks[markOf(last, damagedSuffix)] {
		log.Warn("storing everything, because verify has found the last backup damaged", "last", last)
		return nil
	}
	summary, err := w.archive.readSummary(ctx, last)
	if err == nil && summary.Recipients != w.recipients {
		log.Info("storing everything, because the last backup is not encrypted to the same keys", "last", last)
		return nil
	}
	b := &Backup{Summary: summary, archive: w.archive, keys: w.keyring}
	var files []*manifest.File
	if err == nil {
		err = w.openRoot(ctx, b)
	}
	if err == nil {
		files, err = b.Files(ctx)
	}
	if isLost(err) {
		log.Warn("storing everything, because the last backup cannot be read; verify the archive", "last", last, "cause", err)
		return nil
	} else if err != nil {
		return err
	}
	w.previous.backup, w.previous.files = b, make(map[string]*manifest.File, len(files))
	for _, f := range files {
		w.previous.files[f.Path] = f
	}
	return nil
}

// openRoot tries each way to the index key, the cheapest first.
func (w *Writer) openRoot(ctx context.Context, b *Backup) error {
	if w.recipients == "" {
		return b.readRoot(ctx, nil)
	}
	if w.archive.core.Keys.Decrypts() {
		keys, err := b.keys.of(ctx, b.Summary.ID)
		if w.canDecrypt = err == nil; w.canDecrypt {
			return b.readRoot(ctx, keys.index)
		} else if !seal.IsKeyError(err) {
			return err
		}
	}
	w.archive.core.Log.Info("storing each changed page whole, because this host has no private key to read the last backup with")
	if cached := w.cachedIndexKey(); cached != nil && b.readRoot(ctx, cached) == nil {
		return nil
	}
	control, err := w.options.Control(ctx)
	if err != nil {
		return err
	}
	key, err := unwrapIndexKey(b.Summary.IndexKey, control)
	if err != nil {
		return err
	}
	return b.readRoot(ctx, key) // with no key, it counts as damaged
}

func (w *Writer) cachedIndexKey() *bundle.Key {
	if key := w.options.Cache.Recall(w.recipients); len(key) == len(bundle.Key{}) {
		return (*bundle.Key)(key)
	}
	return nil
}

// loadUnfinished reads the lists of the bundles that were written after the last backup.
func (w *Writer) loadUnfinished(ctx context.Context, last manifest.ID) error {
	p := &w.previous
	var left []manifest.Bundle
	for b := range p.bundles {
		if b.Run > last {
			left = append(left, b)
		}
	}
	slices.SortFunc(left, func(a, b manifest.Bundle) int {
		return bundle.Compare(manifest.Ref{Bundle: a}, manifest.Ref{Bundle: b})
	})
	lists := make([][]manifest.Progress, len(left))
	var requests errgroup.Group
	requests.SetLimit(archive.MaxParallel / 2)
	for i, b := range left {
		requests.Go(func() (err error) {
			// One that was written under other keys does not open.
			if lists[i], err = w.archive.bundles.ReadList(ctx, b, p.bundles[b], w.keys.index); isLost(err) {
				return nil
			}
			return err
		})
	}
	err := requests.Wait()
	p.unfinished = map[chunkPlace]manifest.Chunk{}
	for _, list := range lists {
		for _, done := range list {
			if sharesNothing := done.Chunk.Links[0].Run > last; p.holdsChunk(done.Chunk) && (sharesNothing || p.backup != nil) {
				p.unfinished[chunkPlace{done.Path, int(done.Index)}] = done.Chunk
			}
		}
	}
	if len(p.unfinished) > 0 {
		w.archive.core.Log.Info("building on what an unfinished backup has stored", "chunks", len(p.unfinished))
	}
	return err
}
