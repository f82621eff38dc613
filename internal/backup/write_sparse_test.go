package backup

import (
	"fmt"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestBackupsLeaveSparseBundlesAndAnUnchangedOneStaysSmall(t *testing.T) {
	t.Parallel()
	keys := newKeyPair(t)
	for name, pair := range map[string][2]seal.Keys{"plain": {}, "public key only": {keys.public, keys.private}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, pair[0])
			long := make([]byte, manifest.MaxInline*manifest.ChunkSize+1)
			copy(long, noise(99, page.Size))
			files := tree{"a long one": long}
			var last *manifest.Summary
			// Each day leaves one small file that never changes again, in a bundle that is otherwise dead a day later.
			for day := range uint64(6) {
				files[fmt.Sprint("cold", day)], files["hot"] = noise(day, page.Size), noise(10+day, 30*page.Size)
				f.take(files)
				if last = f.take(files); last.StoredBytes > 2000 {
					t.Errorf("with no change, day %d adds %d bytes", day, last.StoredBytes)
				}
			}
			sizes, err := bundle.List(t.Context(), f.core.Store)
			pgtest.Must(t, err)
			var held int64
			for b := range last.Bundles.All() {
				held += sizes[b]
			}
			// The bundle that the last change has made sparse is left with the next.
			if held > 80*page.Size {
				t.Errorf("37 live pages hold %d", held/page.Size)
			}
			openFixture(t, f.dir, pair[1]).wantTree(last, files)
		})
	}
}
