package imagelz_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/pgcinch/pgcinch/internal/cli/demo"
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestZstdSizerAgreesWithTheZstdProgram(t *testing.T) {
	pgtest.Need(t, "zstd")
	_, wal, err := demo.Sample()
	pgtest.Must(t, err)
	var sizer imagelz.ZstdSizer
	random := rand.New(rand.NewPCG(1, 1))
	for _, size := range []int{20, 100, 1000, 4096, imagelz.MaxSize} {
		dir, args, predicted := t.TempDir(), []string{"-3", "--no-check", "-c"}, 0
		for i := range 50 {
			piece, path := wal[random.IntN(len(wal)-size):][:size], filepath.Join(dir, strconv.Itoa(i))
			pgtest.WriteFile(t, path, piece)
			args, predicted = append(args, path), predicted+sizer.Size(piece)
		}
		frames, err := exec.Command("zstd", args...).Output()
		if pgtest.Must(t, err); math.Abs(float64(predicted)/float64(len(frames))-1) > 0.02 {
			t.Errorf("pieces of %d bytes are predicted at %d in all, and take %d", size, predicted, len(frames))
		}
	}
}

// The longest runs and matches reach the ends of the tables of codes.
func TestZstdSizerTakesEveryLength(t *testing.T) {
	var sizer imagelz.ZstdSizer
	noise := make([]byte, imagelz.MaxSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for n := 0; n <= imagelz.MaxSize; n += 16 {
		page := append(bytes.Clone(noise[:n]), make([]byte, imagelz.MaxSize-n)...)
		for _, src := range [][]byte{page, page[:n], page[max(0, n-1):]} {
			if size := sizer.Size(src); size < 9 || size > len(src)+10 {
				t.Fatalf("%d bytes, with noise up to %d, are predicted at %d", len(src), n, size)
			}
		}
	}
}
