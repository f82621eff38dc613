package pack

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/walcodec"
)

// fromServer returns the segments that a real server writes for some scripts.
func fromServer(t *testing.T, major, rows int, config []string, scripts ...string) (segments [][]byte) {
	s := pgtest.Start(t, pgtest.Options{
		Major: major, SegmentMiB: 1, InitdbArgs: []string{"--data-checksums"},
		Config: append(config, "wal_keep_size = 1GB", "max_prepared_transactions = 1", "autovacuum = off"),
	})
	const switchWAL = "SELECT pg_walfile_name(pg_switch_wal())"
	s.SQL("SELECT txid_current()") // a switch does nothing in an empty segment
	before := s.SQL(switchWAL)
	for _, script := range scripts {
		psql := s.Command("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", fmt.Sprint("--set=n=", rows), "--file=-")
		psql.Stdin = bytes.NewReader(pgtest.ReadFile(t, script))
		if out, err := psql.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	last, dir := s.SQL(switchWAL), filepath.Join(s.DataDir, "pg_wal")
	for _, name := range pgtest.Files(t, dir) {
		if len(name) == len(last) && name > before && name <= last {
			segments = append(segments, pgtest.ReadFile(t, filepath.Join(dir, name)))
		}
	}
	return segments
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func checkDays(t *testing.T, major int, config ...string) {
	segments := fromServer(t, major, 4000, config, "testdata/days.sql")
	pack := roundTrip(t, pagesInMemory, segments...)
	var singly counter
	for _, segment := range segments {
		w := walcodec.NewWriter(&singly)
		_, err := w.Write(segment)
		pgtest.Must(t, err)
		pgtest.Must(t, w.Close())
	}
	r, diffs := readerOf(pack), 0
	defer r.Close()
	for range segments {
		_, err := r.Next(io.Discard)
		pgtest.Must(t, err)
		diffs += len(r.diffs)
	}
	t.Logf("%d segments take %d bytes singly, and %d in a pack, of which %d are later images", len(segments), singly, len(pack), diffs)
	// The second limit holds only if records are replayed.
	if 2*len(pack) > int(singly) || 8*diffs > len(pack) {
		t.Error("that is too much")
	}
}

func TestDaysOfARealServer(t *testing.T) {
	t.Parallel()
	checkDays(t, pgtest.Newest(t))
}

var recordFixtures = flag.Bool("record", false, "add fixtures to testdata, from real servers")

// fingerprint ends the name of a fixture: a pack that some release stored, and every later one must read.
func fingerprint(segments [][]byte) string {
	return fmt.Sprintf("-%.8x.pack", sha256.Sum256(slices.Concat(segments...)))
}

func TestFixturesStayReadable(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/*.pack")
	if len(paths) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, path := range paths {
		if segments, err := read(pgtest.ReadFile(t, path)); err != nil || !strings.HasSuffix(path, fingerprint(segments)) {
			t.Errorf("%s decodes to other bytes than it was made from: %v", path, err)
		}
	}
}

func TestRecordFixtures(t *testing.T) {
	if !*recordFixtures {
		t.Skip("needs -record")
	}
	// Each of these versions prunes pages in its own way.
	for _, r := range []struct {
		major                 int
		walLevel, compression string
	}{{13, "logical", "on"}, {15, "replica", "lz4"}, {18, "replica", "off"}} {
		config := []string{"wal_level = " + r.walLevel, "wal_compression = " + r.compression}
		segments := fromServer(t, r.major, 1500, config, "testdata/days.sql", "../../../walcodec/testdata/varied.sql")
		name := fmt.Sprintf("testdata/v%d-pg%d-%s-%s%s", Version, r.major, r.walLevel, r.compression, fingerprint(segments))
		pgtest.Must(t, os.WriteFile(name, roundTrip(t, pagesInMemory, segments...), 0o644))
	}
}
