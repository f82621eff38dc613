package journal

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

var addFixture = flag.Bool("add-fixture", false, "write a journal of this version to testdata")

// digest names the content of a fixture, so that the test needs no generator that stays the same.
func digest(entries []Entry) string {
	sum := sha256.New()
	for _, e := range entries {
		fmt.Fprintf(sum, "%d %q %q %t %d %d\n", e.Seq, e.Key, e.Value, e.Image, e.Hole.Offset, e.Hole.Length)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8])
}

// Every release must read these journals, and append to them. Never change or remove one.
func TestFixtures(t *testing.T) {
	if *addFixture {
		writeFixture(t)
	}
	paths, _ := filepath.Glob("testdata/v*")
	seen := map[string]bool{}
	for _, path := range paths {
		dir := realDir(t)
		check(t, os.CopyFS(dir.Path(""), os.DirFS(path)))
		entries, err := readAll(dir)
		if check(t, err); !strings.HasSuffix(path, "-"+digest(entries)) {
			t.Errorf("%s reads as %d entries with the digest %s", path, len(entries), digest(entries))
		}
		report, err := verify(dir)
		check(t, err)
		for _, s := range report.Segments {
			seen[fmt.Sprint(s.Mode, s.Codec)] = true
		}
		wantContent(t, dir, append(entries, appendRandom(t, mustOpen(t, dir, Options{}), seeded(1), 2, 100)...))
	}
	if len(seen) < len(modes)*len(codecs) {
		t.Errorf("the fixtures have only %v; add one with -add-fixture", seen)
	}
}

// writeFixture makes a segment in each mode and codec, truncates both ends, and leaves a torn tail.
func writeFixture(t *testing.T) {
	dir, random := realDir(t), seeded(1)
	var entries []Entry
	for _, mode := range modes {
		for _, codec := range codecs {
			j := mustOpen(t, dir, Options{Mode: mode, Codec: codec, DictionaryKeys: 3, RestartSize: 1500, MinRecordSize: 100})
			page := text(random, 700)
			clear(page[300:400])
			entries = append(entries, mustAppend(t, j, Entry{Value: page, Image: true, Hole: Hole{300, 100}})...)
			entries = append(entries, appendRandom(t, j, random, 6, 250)...)
			check(t, j.Close())
		}
	}
	j := mustOpen(t, dir, Options{Sync: SyncNever, SegmentSize: 2000})
	entries = append(entries, mustAppend(t, j, Entry{Key: []byte("kept")}, Entry{Key: []byte("truncated")})[0])
	check(t, j.TruncateFront(2))
	check(t, j.TruncateBack(uint64(len(entries))))
	entries = append(entries[1:], appendRandom(t, j, random, 3, 250)...)
	appendRandom(t, j, random, 1, 250)

	path := fmt.Sprintf("testdata/v%d-%s", FormatVersion, digest(entries))
	check(t, os.CopyFS(path, os.DirFS(dir.Path(""))))
	copied, err := logfs.OS(path)
	check(t, err)
	v := j.writer.view.Load()
	check(t, os.Truncate(copied.Path(v.segments[len(v.segments)-1].name()), v.end.offset-1))
}
