package index

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// Objects yields all that lies at the top of the store and in the subfolders that hold WAL,
// in no order, and then the packs. Other folders are yielded, and not entered. It ends at the first error.
func (x Index) Objects(ctx context.Context) iter.Seq2[storage.Object, error] {
	return x.withPacks(ctx, x.unpacked(ctx))
}

func (x Index) unpacked(ctx context.Context) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		stopped, folders := false, []string{""}
		for i := 0; i < len(folders) && !stopped; i++ {
			err := x.each(ctx, folders[i], "", func(o storage.Object) bool {
				if o.Folder && (isSegmentFolder(o.Name) || o.Name == variantFolder) {
					folders = append(folders, o.Name+"/")
				} else {
					stopped = !yield(o, nil)
				}
				return !stopped
			})
			if err != nil {
				yield(storage.Object{}, err)
				return
			}
		}
	}
}

// Entries is Objects for the WAL files that they hold. Those of a pack come in order.
func (x Index) Entries(ctx context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for object, err := range x.Objects(ctx) {
			if e, ok := Parse(object.Name); (ok || err != nil) && !yield(e, err) {
				return
			}
			if p, ok := ParsePack(object.Name); ok {
				for e := range p.Entries() {
					if !yield(e, nil) {
						return
					}
				}
			}
		}
	}
}

// Bounds of WALBelow. A pgBackRest repository has its segments four folders down.
const (
	maxDepth          = 4
	maxFoldersVisited = 200
	maxNamesInFolder  = 1000
)

// WALBelow returns the folders, at or below the given ones, that look like archives of their own.
// It is for telling a user who has named the wrong level of another tool's tree.
func (x Index) WALBelow(ctx context.Context, folders []string) (found []string) {
	queue := slices.Clone(folders)
	for i := 0; i < len(queue) && i < maxFoldersVisited; i++ {
		folder, seen := queue[i], 0
		if strings.Count(folder, "/") >= maxDepth || strings.HasPrefix(strings.TrimPrefix(folder, "."), "pgcinch") {
			continue
		}
		var inner []string
		_ = x.each(ctx, folder+"/", "", func(o storage.Object) bool { // what cannot be listed is not suggested
			if e, ok := Parse(o.Name); ok && e.Name.HoldsWAL() && !o.Folder || isSegmentFolder(o.Name[len(folder)+1:]) {
				found, inner = append(found, folder), nil
				return false
			}
			if seen++; o.Folder {
				inner = append(inner, o.Name)
			}
			return seen < maxNamesInFolder
		})
		queue = append(queue, inner...)
	}
	slices.Sort(found)
	return found
}
