package analyze

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestMarginsCoverTheTruth(t *testing.T) {
	const trials, all = 1000, 107
	random := rand.New(rand.NewPCG(3, 4))
	for _, n := range []int{4, 16, 64} {
		covered := 0
		for range trials {
			var truth, sum float64
			values, sample := make([]float64, all), series{}
			for i := range values {
				values[i] = 10 + 3*random.NormFloat64()
				truth += values[i]
			}
			for _, i := range spread(n, all) {
				sample[i], sum = values[i], sum+values[i]
			}
			if math.Abs(sum*all/float64(n)-truth) <= sample.margin(n, all) {
				covered++
			}
		}
		if covered < 925 || covered > 975 {
			t.Errorf("with %d of %d, the margin covers the truth %d times in %d", n, all, covered, trials)
		}
	}
}

func TestSampledSizesHaveMargins(t *testing.T) {
	const segments = 16
	files := map[string][]byte{}
	for n := 1; n <= segments; n++ {
		files[nameAt(n)] = writtenPages(n, 1+n*7%5)
	}
	dir := folderOf(t, files)
	all, sample := mustRun(t, Config{}, dir), mustRun(t, Config{SampleBytes: 6 * segmentSize}, dir)
	for what, size := range map[string]func(*Report) (bytes, margin int64){
		"the WAL":     func(r *Report) (int64, int64) { return r.Input.WALBytes, r.Input.WALMargin },
		"the images":  func(r *Report) (int64, int64) { return r.Total.ImageBytes, r.Total.ImageMargin },
		"a table":     func(r *Report) (int64, int64) { return r.Tables[0].Bytes, r.Tables[0].Margin },
		"pglz's WAL":  func(r *Report) (int64, int64) { return r.WALCompression[1].Bytes, r.WALCompression[1].Margin },
		"the archive": func(r *Report) (int64, int64) { return r.form(defaultForm).Bytes, r.form(defaultForm).Margin },
	} {
		truth, none := size(all)
		if got, margin := size(sample); none != 0 || got == truth || got < truth-margin || got > truth+margin || margin > truth {
			t.Errorf("%s is %d ± %d, and from the sample %d ± %d", what, truth, none, got, margin)
		}
	}
}

func TestWALIsSummedByHour(t *testing.T) {
	at := func(minutes int) time.Time { return time.Date(2026, 3, 1, 0, minutes, 0, 0, time.UTC) }
	var h hours
	for _, m := range []mark{
		{at(10), 100, 0}, {at(20), 200, 0}, {at(30), 300, 0}, {at(40), 400, 0},
		{at(210), 450, 0}, // after two idle hours
		{at(330), 450, 4}, // after segments that were left out
	} {
		h.add(m)
	}
	got := h.sum(mark{walBytes: 457, skipped: 4}, 1000)
	if want := []Hour{{at(0), 400}, {at(180), 1050}, {at(240), 2000}, {at(300), 1007}}; !slices.Equal(got, want) || len(h) != 4 {
		t.Errorf("%d marks give %v, want %v", len(h), got, want)
	}
}
