package walcodec

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// A fixture is real WAL as some release stored it, which every later one must
// read. The end of its name is the start of the original's SHA-256.
type fixture struct {
	name        string
	stored, wal []byte
}

var recordFixtures = flag.Bool("record", false, "add fixtures to testdata, from real servers")

func fingerprint(wal []byte) string { return fmt.Sprintf("-%.8x.cinch", sha256.Sum256(wal)) }

func fixtures(t testing.TB) []fixture { return fixturesIn(t, "testdata") }

func fixturesIn(t testing.TB, folder string) (all []fixture) {
	t.Helper()
	paths, _ := filepath.Glob(folder + "/*.cinch")
	for _, path := range paths {
		stored := pgtest.ReadFile(t, path)
		wal, err := decompress(stored)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		all = append(all, fixture{filepath.Base(path), stored, wal})
	}
	if len(all) == 0 {
		t.Fatal(folder, "has no fixtures")
	}
	return all
}

func TestFixturesStayReadable(t *testing.T) {
	for _, f := range append(fixtures(t), fixturesIn(t, "testdata/rare")...) {
		if !strings.HasSuffix(f.name, fingerprint(f.wal)) {
			t.Errorf("%s decodes to other bytes than it was made from", f.name)
		}
	}
}

func TestFixturesDoNotGrow(t *testing.T) {
	for _, f := range fixtures(t) {
		level, err := ParseLevel(strings.Split(f.name, "-")[1])
		pgtest.Must(t, err)
		for _, kinds := range []Option{WithFrameKinds(FrameZstd, FrameKind(f.stored[6])), WithFrameKinds(knownKinds...)} {
			if now := len(roundTrip(t, f.wal, WithLevel(level), kinds)); now > len(f.stored)+len(f.stored)/50 {
				t.Errorf("%s has %d bytes, and now takes %d", f.name, len(f.stored), now)
			}
		}
	}
}

func TestRecordFixtures(t *testing.T) {
	if !*recordFixtures {
		t.Skip("needs -record")
	}
	for _, r := range []struct {
		level                 Level
		major                 int
		walLevel, compression string
	}{
		{Default, 13, "logical", "on"},
		{Max, 15, "replica", "lz4"},
		{Default, 18, "logical", "off"},
		{Fast, 18, "replica", "zstd"},
	} {
		s := startWALServer(t, r.major, 1, "wal_level = "+r.walLevel)
		var wal []byte
		for _, segment := range s.recordVaried(600, r.compression) {
			wal = append(wal, s.read(segment)...)
		}
		name := fmt.Sprintf("v%d-%v-pg%d-%s-%s", FormatVersion, r.level, r.major, r.walLevel, r.compression)
		pgtest.Must(t, os.WriteFile(filepath.Join("testdata", name+fingerprint(wal)), roundTrip(t, wal, WithLevel(r.level)), 0o644))
	}
}
