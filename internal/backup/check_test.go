package backup

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestACheckGoesOnAfterADamagedChunkAndADamagedMap(t *testing.T) {
	plainAndEncrypted(t, func(t *testing.T, keys seal.Keys) {
		f := newFixture(t, keys)
		b, err := f.Open(t.Context(), f.take(smallTree().with("base/3/11", smallTree()["base/1/11"][1:])))
		pgtest.Must(t, err)
		files, err := b.Files(t.Context())
		pgtest.Must(t, err)
		damage := func(ref manifest.Ref) {
			path := filepath.Join(f.dir, bundle.Object(ref.Bundle))
			content := pgtest.ReadFile(t, path)
			content[ref.Offset+ref.Length/2] ^= 0x55
			pgtest.Must(t, os.Remove(path))
			pgtest.WriteFile(t, path, content)
		}
		unread := 0
		for _, file := range files {
			switch unread += file.ChunkCount(); file.Path {
			case "base/1/11":
				damage(file.Map.Ref)
				unread -= file.ChunkCount()
			case "odd \xff\n":
				damage(file.Chunks[0].Links[0].Ref)
			}
		}

		var extents []Extent
		var mu sync.Mutex
		lost := map[string]bool{}
		for e, err := range b.Extents(t.Context(), files) {
			if err != nil {
				lost[e.File.Path] = true
			} else {
				extents = append(extents, e)
			}
		}
		pgtest.Must(t, b.Check(t.Context(), slices.Values(extents), func(e Extent, err error) {
			mu.Lock()
			defer mu.Unlock()
			if unread--; IsDamage(err) {
				lost[e.File.Path] = true
			}
		}))
		if got := slices.Sorted(maps.Keys(lost)); !slices.Equal(got, []string{"base/1/11", "odd \xff\n"}) || unread != 0 {
			t.Errorf("%q are lost, and %d chunks are not read once", got, unread)
		}
	})
}
