package backup

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
)

// This file removes backups. Its callers hold the leases of whileIdle.

// expiredSuffix marks a backup that was removed on purpose, so that no copy brings it back.
const expiredSuffix = ".expired"

func markOf(id manifest.ID, suffix string) string { return summaryFolder + id.String() + suffix }

// inventory is all that the store has of backups.
type inventory struct {
	listed         []Listed
	bundles        bundle.Sizes
	keyed, expired map[manifest.ID]bool
}

// takeInventory fails if a summary cannot be read, for then nobody knows what that backup needs.
func (a *Archive) takeInventory(ctx context.Context) (v inventory, err error) {
	var unlisted []error
	v.listed, unlisted, err = a.List(ctx)
	if err = errors.Join(append(unlisted, err)...); err != nil {
		return v, err
	}
	if v.bundles, err = bundle.List(ctx, a.core.Store); err != nil {
		return v, err
	}
	if v.keyed, err = a.idsIn(ctx, keyFolder, ".age"); err != nil {
		return v, err
	}
	// A summary that is listed and not found, as behind a broken link, may come back.
	named, err := a.idsIn(ctx, summaryFolder, summarySuffix)
	if err != nil {
		return v, err
	}
	for _, l := range v.listed {
		delete(named, l.ID)
	}
	for id := range named {
		return v, a.core.Unusable(summaryObject(id), errors.New("it is listed, but was not there to be read; try again"))
	}
	v.expired, err = a.idsIn(ctx, summaryFolder, expiredSuffix)
	return v, err
}

// idsIn returns the IDs that name a folder's objects with a suffix.
func (a *Archive) idsIn(ctx context.Context, folder, suffix string) (map[manifest.ID]bool, error) {
	ids := map[manifest.ID]bool{}
	for object, err := range a.core.Store.List(ctx, folder, "") {
		if err != nil {
			return nil, err
		}
		text, ok := strings.CutSuffix(path.Base(object.Name), suffix)
		if id, err := manifest.ParseID(text); ok && err == nil {
			ids[id] = true
		}
	}
	return ids, nil
}

// isComplete reports whether all of a backup's bundles and keys are there.
func (v inventory) isComplete(l Listed) bool {
	for b := range l.Bundles.All() {
		if v.bundles[b] == 0 || l.Recipients != "" && !v.keyed[b.Run] {
			return false
		}
	}
	return v.bundles.Holds(l.Root.Ref) && (l.Recipients == "" || v.keyed[l.ID])
}

// unneeded returns the bundles, and then the keys, that are of no use once some backups have gone.
func (v inventory) unneeded(going map[manifest.ID]bool) (objects []string, bytes int64) {
	used, runs := map[manifest.Bundle]bool{}, map[manifest.ID]bool{}
	var last manifest.ID
	for _, l := range v.listed {
		if !going[l.ID] {
			last, runs[l.ID] = max(last, l.ID), true
			for b := range l.Bundles.All() {
				used[b], runs[b.Run] = true, true
			}
		}
	}
	// The next backup builds on the runs that were killed after the last one.
	isUnfinished := func(run manifest.ID) bool { return run > last && !going[run] && !v.expired[run] }
	for b, size := range v.bundles {
		if !used[b] && !isUnfinished(b.Run) {
			objects, bytes = append(objects, bundle.Object(b)), bytes+size
		}
	}
	slices.Sort(objects)
	for _, run := range slices.Sorted(maps.Keys(v.keyed)) {
		if !runs[run] && !isUnfinished(run) {
			objects = append(objects, keyObject(run))
		}
	}
	return objects, bytes
}

// remove unpublishes backups, and only then deletes objects.
func (a *Archive) remove(ctx context.Context, v inventory, going map[manifest.ID]bool, objects []string) error {
	var unpublished []string
	for _, l := range v.listed {
		switch {
		case going[l.ID]:
			if err := a.core.WriteMarker(ctx, markOf(l.ID, expiredSuffix), ""); err != nil {
				return err
			}
			unpublished = append(unpublished, summaryObject(l.ID))
			if l.Damaged { // the mark must outlast the summary
				objects = append([]string{markOf(l.ID, damagedSuffix)}, objects...)
			}
		case v.expired[l.ID]: // an interrupted run got no further with it, and now it stays
			unpublished = append(unpublished, markOf(l.ID, expiredSuffix))
		}
	}
	if err := a.core.Store.Remove(ctx, unpublished...); err != nil {
		return err
	}
	// In a file system this also makes the removal of its neighbours durable.
	for id := range going {
		if err := a.core.Store.Sync(ctx, markOf(id, expiredSuffix)); err != nil {
			return err
		}
	}
	return a.core.Store.Remove(ctx, objects...)
}
