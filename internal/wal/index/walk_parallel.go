package index

import (
	"context"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/storage"
)

const foldersAtOnce = 8

// ObjectsInParallel is Objects for a caller that wants them all. It lists several subfolders at once.
func (x Index) ObjectsInParallel(ctx context.Context) iter.Seq2[storage.Object, error] {
	return x.withPacks(ctx, x.unpackedInParallel(ctx))
}

func (x Index) unpackedInParallel(ctx context.Context) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		var folders []string
		for o, err := range x.Store.List(ctx, "", "") {
			if err == nil && o.Folder && (isSegmentFolder(o.Name) || o.Name == variantFolder) {
				folders = append(folders, o.Name+"/")
			} else if !yield(o, err) || err != nil {
				return
			}
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		listed := make(chan []storage.Object, foldersAtOnce)
		var failure error
		go func() {
			defer close(listed)
			failure = x.listFolders(ctx, folders, listed)
		}()
		stopped := false
		for objects := range listed { // to its end, so that no listing outlives the call
			for i := 0; i < len(objects) && !stopped; i++ {
				if stopped = !yield(objects[i], nil); stopped {
					cancel()
				}
			}
		}
		if failure != nil && !stopped {
			yield(storage.Object{}, failure)
		}
	}
}

func (x Index) listFolders(ctx context.Context, folders []string, listed chan<- []storage.Object) error {
	const usualSize = 256 // segments of 16 MiB
	listings, ctx := errgroup.WithContext(ctx)
	listings.SetLimit(foldersAtOnce)
	for _, folder := range folders {
		listings.Go(func() error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			objects := make([]storage.Object, 0, usualSize)
			err := x.each(ctx, folder, "", func(o storage.Object) bool { objects = append(objects, o); return true })
			listed <- objects
			return err
		})
	}
	return listings.Wait()
}
