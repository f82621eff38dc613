package journal

import (
	"bytes"
	"runtime"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/simfs"
)

func TestLargeCommitsReadBack(t *testing.T) {
	random := seeded(1)
	value := bytes.Repeat(append(text(random, 3000), noise(random, 100)...), 1+keptBuffer/3100)
	page := text(random, 8192)
	clear(page[100:600])
	all := []Options{{Mode: Record}, {Mode: Images}, {RestartSize: 1 << 30}}
	for _, codec := range codecs {
		all = append(all, Options{Codec: codec})
	}
	for _, options := range all {
		t.Run(string(options.Codec)+string(options.Mode), func(t *testing.T) {
			t.Parallel()
			dir, random := simfs.New(1), seeded(2)
			j := mustOpen(t, dir, options)
			want := appendRandom(t, j, random, 3, 100)
			want = append(want, mustAppend(t, j, Entry{Key: []byte("k"), Value: value}, Entry{},
				Entry{Key: []byte("k"), Value: page, Image: true, Hole: Hole{100, 500}})...)
			want = append(want, appendRandom(t, j, random, 3, 100)...)
			check(t, j.Close())
			wantContent(t, dir, want)
		})
	}
}

// A large commit takes several writes. Whichever fails, or is the last before a crash, none of it is kept.
func TestLargeCommitIsAtomic(t *testing.T) {
	value := make([]byte, keptBuffer+1)
	for fails := 1; ; fails++ {
		dir, random := simfs.New(uint64(fails)), seeded(1)
		j := mustOpen(t, dir, Options{})
		want := appendRandom(t, j, random, 3, 100)
		var crashed []*simfs.Dir
		writes := 0
		dir.Fault = func(op simfs.Op, name string) error {
			if op == simfs.Write && name != stateName {
				if writes++; writes == fails {
					crashed = append(crashed, dir.AfterKill(), dir.AfterPowerCut())
					return syscall.ENOSPC
				}
			}
			return nil
		}
		_, err := j.Append(nil, value)
		if err == nil {
			if fails <= keptBuffer/partSize {
				t.Errorf("the commit took only %d writes", fails-1)
			}
			return
		}
		wantError(t, err, syscall.ENOSPC)
		for _, dir := range crashed {
			check(t, mustOpen(t, dir, Options{}).Close())
			wantContent(t, dir, want)
		}
		wantContent(t, dir, append(want, appendRandom(t, j, random, 3, 100)...))
	}
}

func TestLargeCommitIsNotCopied(t *testing.T) {
	value := make([]byte, 40<<20)
	for i, block := 0, noise(seeded(1), 4<<20); i < len(value); {
		i += copy(value[i:], block) // too far apart to be matched
	}
	for _, codec := range []Codec{None, Zstd} {
		dir := realDir(t)
		j := mustOpen(t, dir, Options{Codec: codec, Sync: SyncNever})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		want := mustAppend(t, j, Entry{Value: value})
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > uint64(len(value))*3/4 {
			t.Errorf("%s: a value of %d bytes took %d more", codec, len(value), used)
		}
		wantContent(t, dir, want)
	}
}

// The encoder of zstd changes with the size of commits, in both directions.
func TestCommitsOfChangingSize(t *testing.T) {
	dir, random := simfs.New(1), seeded(1)
	j := mustOpen(t, dir, Options{RestartSize: 4 * smallCommit})
	var want []Entry
	for range 3 {
		for _, size := range []int{smallCommit / 16, 4 * smallCommit} {
			want = append(want, appendRandom(t, j, random, 6+100*smallCommit/16/size, size)...)
			if small := j.writer.encoder.codec.(*zstdStream).isSmall; small != (size < smallCommit) {
				t.Fatalf("after values of up to %d bytes, the encoder for small commits is in use: %v", size, small)
			}
		}
	}
	wantContent(t, dir, want)
}
