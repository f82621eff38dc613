package walcodec

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// extendedFixtures are of the kind FrameWAL2.
const extendedFixtures = "testdata/extended"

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
	for _, f := range slices.Concat(fixtures(t), fixturesIn(t, "testdata/rare"), fixturesIn(t, extendedFixtures)) {
		if !strings.HasSuffix(f.name, fingerprint(f.wal)) {
			t.Errorf("%s decodes to other bytes than it was made from", f.name)
		}
	}
}

func TestFixturesDoNotGrow(t *testing.T) {
	for _, f := range append(fixtures(t), fixturesIn(t, extendedFixtures)...) {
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
		level                         Level
		major, rows                   int
		script, walLevel, compression string
	}{
		{Default, 13, 600, "varied", "logical", "on"},
		{Default, 15, 600, "varied", "replica", "zstd"},
		{Max, 18, 600, "varied", "logical", "zstd"},
		{Fast, 18, 600, "varied", "replica", "off"},
		{Default, 18, 200, "toast", "replica", "off"},
		{Max, 15, 200, "toast", "replica", "lz4"},
		{Default, 18, 2400, "indexes", "replica", "off"},
	} {
		s := startWALServer(t, r.major, 1, "wal_level = "+r.walLevel)
		var wal []byte
		for _, segment := range s.recordScript("testdata/"+r.script+".sql", r.rows, r.compression) {
			wal = append(wal, s.read(segment)...)
		}
		name := fmt.Sprintf("v%d-%v-pg%d-%s-%s-%s", FormatVersion, r.level, r.major, r.script, r.walLevel, r.compression)
		pgtest.Must(t, os.WriteFile(filepath.Join(extendedFixtures, name+fingerprint(wal)), roundTrip(t, wal, WithLevel(r.level)), 0o644))
	}
	wal := insertsInto(func(i int) int { return i % 20_000 }, func(int) string { return "x" })[:3<<20]
	pgtest.Must(t, os.WriteFile(filepath.Join(extendedFixtures, "v1-default-many-tables"+fingerprint(wal)), roundTrip(t, wal), 0o644))
}
