package pack

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

func TestForecastFindsTheShareOfFirstImages(t *testing.T) {
	t.Parallel()
	const perPack = MaxWAL / (page.Size + recordWork)
	random := rand.New(rand.NewPCG(5, 5))
	uniform := func(pages uint32) func(int) uint32 { return func(int) uint32 { return random.Uint32N(pages) } }
	for name, c := range map[string]struct {
		images, scale int
		block         func(i int) uint32
	}{
		"all of a part of a pack":   {50_000, 1, uniform(9000)},
		"all of three packs":        {3 * perPack, 1, uniform(200_000)},
		"a sample of one pack":      {perPack, 8, uniform(100_000)},
		"a sample of three packs":   {3 * perPack, 16, uniform(300_000)},
		"a sample, skewed":          {perPack, 4, func(int) uint32 { return uint32(100_000 * math.Pow(random.Float64(), 4)) }},
		"a sample with no repeated": {perPack, 8, func(i int) uint32 { return uint32(i) }},
	} {
		var f Forecast
		r, seen, first := xlog.ImageRecord(xlog.Block{Image: make([]byte, page.Size)}), map[uint32]bool{}, 0
		r.Size = page.Size
		for i := range c.images {
			if i%perPack == 0 {
				clear(seen)
			}
			if r.Blocks[0].Number = c.block(i); !seen[r.Blocks[0].Number] {
				seen[r.Blocks[0].Number] = true
				first++
			}
			if i%c.scale == 0 {
				f.Add(r)
			}
		}
		want := float64(first) / float64(c.images)
		if got, _ := f.Images(float64(c.scale)); math.Abs(got/want-1) > 0.1 || len(f.pages) > mostCounted {
			t.Errorf("%s: %.3f of the images are a page's first, and %d pages give %.3f", name, want, len(f.pages), got)
		}
	}
}
