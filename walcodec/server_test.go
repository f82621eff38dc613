package walcodec

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// walServer is a real server that keeps all its WAL.
type walServer struct {
	*pgtest.Server
	t *testing.T
}

func startWALServer(t *testing.T, major, segmentMiB int, config ...string) walServer {
	config = append([]string{"wal_keep_size = 1GB", "max_prepared_transactions = 1"}, config...)
	opts := pgtest.Options{Major: major, SegmentMiB: segmentMiB, InitdbArgs: []string{"--data-checksums"}, Config: config}
	return walServer{pgtest.Start(t, opts), t}
}

func (s walServer) path(segment string) string { return filepath.Join(s.DataDir, "pg_wal", segment) }

func (s walServer) read(segment string) []byte { return pgtest.ReadFile(s.t, s.path(segment)) }

// switchWAL returns the name of the segment that it ends.
func (s walServer) switchWAL() string { return s.SQL("SELECT pg_walfile_name(pg_switch_wal())") }

// record returns the names of the segments that hold the WAL of work.
func (s walServer) record(work func()) []string {
	s.SQL("SELECT txid_current()") // a switch does nothing in an empty segment
	before := s.switchWAL()
	work()
	last := s.switchWAL()
	return slices.DeleteFunc(pgtest.Files(s.t, s.path("")), func(name string) bool {
		return len(name) != len(last) || name <= before || name > last
	})
}

func (s walServer) recordVaried(rows int, walCompression string) []string {
	return s.recordScript("testdata/varied.sql", rows, walCompression)
}

func (s walServer) recordScript(path string, rows int, walCompression string) []string {
	return s.record(func() {
		psql := s.Command("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", fmt.Sprint("--set=n=", rows),
			"--command=SET wal_compression = "+walCompression, "--file=-")
		psql.Stdin = bytes.NewReader(pgtest.ReadFile(s.t, path))
		if out, err := psql.CombinedOutput(); err != nil {
			s.t.Fatalf("%v: %s", err, out)
		}
	})
}

// walCompressions returns the values that the server's build supports.
func (s walServer) walCompressions() []string {
	if s.Major < 15 {
		return []string{"off", "on"}
	}
	return strings.Fields(s.SQL("SELECT unnest(enumvals) FROM pg_settings WHERE name = 'wal_compression' EXCEPT SELECT 'on' ORDER BY 1"))
}

// dump returns pg_waldump's line for each record that lies wholly in a segment.
func (s walServer) dump(segment string) []string {
	out, _ := s.Command("pg_waldump", s.path(segment)).Output() // it fails at a record that the segment's end cuts
	return slices.DeleteFunc(strings.Split(string(out), "\n"), func(line string) bool { return !strings.HasPrefix(line, "rmgr:") })
}

func pageHeaders(wal []byte) (headers []xlog.PageHeader) {
	for page := range slices.Chunk(wal, xlog.PageSize) {
		h, _ := xlog.ParsePageHeader(page)
		headers = append(headers, h)
	}
	return headers
}

func TestRealWAL(t *testing.T) {
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		for _, walLevel := range []string{"replica", "logical"} {
			t.Run(walLevel, func(t *testing.T) {
				s := startWALServer(t, major, 1, "wal_level = "+walLevel)
				for _, compression := range s.walCompressions() {
					checkVaried(t, s, compression)
				}
			})
		}
	})
}

func checkVaried(t *testing.T, s walServer, compression string) {
	var ours, zstds, images, closedImages int64
	for _, segment := range s.recordVaried(2000, compression) {
		wal := s.read(segment)
		stored := roundTripLevels(t, wal)
		report := inspect(t, stored)
		records := s.dump(segment)
		// A last segment with next to nothing in it is smaller unparsed.
		if report.Records != int64(len(records)) && (report.Records > 0 || len(wal)-zeroTail(wal) > xlog.PageSize) {
			t.Errorf("%s, %s: found %d records, and pg_waldump %d", compression, segment, report.Records, len(records))
		}
		ours += int64(len(stored))
		zstds += int64(len(zstdOf(wal)))
		closedImages += valuesOf(report, "unopened images")
		images += int64(strings.Count(strings.Join(records, ""), " FPW"))
	}
	if 3*ours > 2*zstds {
		t.Errorf("%s: %d bytes are not much less than zstd's %d", compression, ours, zstds)
	}
	// About one in ten is a metapage or a map, which has no items to find.
	if 5*closedImages > images {
		t.Errorf("%s: %d of %d images were left closed", compression, closedImages, images)
	}
}

func TestLargeSegment(t *testing.T) {
	s := startWALServer(t, pgtest.Newest(t), 64)
	segments := s.record(func() {
		s.SQL("CREATE TABLE t (id int PRIMARY KEY, name text)", "INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 150000) i")
	})
	report := inspect(t, roundTripLevels(t, s.read(segments[0])))
	// Only a record that spans two frames goes unparsed.
	if want := int64(len(s.dump(segments[0]))); report.Records > want || report.Records < want-int64(report.Frames) || report.Frames < 8 {
		t.Errorf("found %d records in %d frames, and pg_waldump %d", report.Records, report.Frames, want)
	}
}

func TestNearlyEmptySegments(t *testing.T) {
	s := startWALServer(t, pgtest.Newest(t), 4)
	s.SQL("CREATE TABLE t (id int PRIMARY KEY, name text)")
	for rows := 0; rows <= 1000; rows = 3*rows + 1 {
		segments := s.record(func() {
			s.SQL(fmt.Sprintf("INSERT INTO t SELECT i, 'row ' || i FROM generate_series(%d, %d) i", rows, 2*rows-1), "SELECT txid_current()")
		})
		wal := s.read(segments[0])
		for _, level := range levels {
			if ours, zstds := len(roundTrip(t, wal, WithLevel(level))), len(zstdOf(wal)); ours > zstds {
				t.Errorf("%d rows, %v: %d bytes, and zstd has %d", rows, level, ours, zstds)
			}
		}
	}
}

func TestOddities(t *testing.T) {
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		s := startWALServer(t, major, 1)
		s.SQL("CREATE TABLE t (id int, name text)")
		for _, oddity := range []struct {
			name string
			make func(walServer) []byte
		}{
			{"no record starts in the segment", middleOfRecord},
			{"overwritten continuation", overwrittenContinuation},
			{"timeline switch", timelineSwitch},
			{"stale tail", staleTail},
		} {
			t.Run(oddity.name, func(t *testing.T) { roundTripLevels(t, oddity.make(walServer{s.Server, t})) })
		}
	})
}

const (
	hugeRecord = "SELECT pg_logical_emit_message(true, 'p', repeat('long', 700000))"
	someRows   = "INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 2000) i"
)

func (s walServer) expect(wal []byte, what string, matches func(xlog.PageHeader) bool) []byte {
	if !slices.ContainsFunc(pageHeaders(wal), matches) {
		s.t.Fatalf("the server wrote no page with %s", what)
	}
	return wal
}

func middleOfRecord(s walServer) []byte {
	wal := s.read(s.record(func() { s.SQL(hugeRecord) })[1])
	return s.expect(wal, "a whole segment's remainder", func(h xlog.PageHeader) bool { return h.IsLong() && h.Remaining > h.SegmentSize })
}

// overwrittenContinuation returns the segment with the unfinished head, and the next one.
func overwrittenContinuation(s walServer) []byte {
	segments := s.record(func() { s.SQL(someRows, hugeRecord) })
	s.Crash()
	for _, segment := range segments[1:] {
		pgtest.Must(s.t, os.Remove(s.path(segment)))
	}
	s.Start()
	s.SQL(someRows)
	s.switchWAL()
	wal := append(s.read(segments[0]), s.read(segments[1])...)
	return s.expect(wal, "the overwrite flag", func(h xlog.PageHeader) bool { return h.Flags&0x08 != 0 })
}

func timelineSwitch(s walServer) []byte {
	s.SQL(someRows)
	s.Stop()
	pgtest.WriteFile(s.t, filepath.Join(s.DataDir, "standby.signal"), nil)
	s.Start()
	s.SQL("SELECT pg_promote()", someRows)
	segment := s.switchWAL()
	wal := s.expect(s.read(segment), "the old timeline", func(h xlog.PageHeader) bool { return h.Timeline == 1 })
	return s.expect(wal, "the new timeline", func(h xlog.PageHeader) bool { return h.Timeline == 2 })
}

// staleTail returns the open segment, in a file that has been recycled.
func staleTail(s walServer) []byte {
	s.SQL("ALTER SYSTEM SET wal_keep_size = 0", "ALTER SYSTEM SET min_wal_size = '1GB'")
	s.Restart()
	var wal []byte
	isStale := func(h xlog.PageHeader) bool { return h.LSN != 0 && h.LSN < pageHeaders(wal[:xlog.PageSize])[0].LSN }
	pgtest.WaitFor(s.t, "a recycled segment", func() bool {
		s.SQL(someRows, someRows, "CHECKPOINT", "SELECT pg_switch_wal()", "INSERT INTO t VALUES (1)")
		wal = s.read(s.SQL("SELECT pg_walfile_name(pg_current_wal_lsn())"))
		return slices.ContainsFunc(pageHeaders(wal), isStale)
	})
	return wal
}

func zstdOf(b []byte) []byte {
	return (&general.ZstdBlocks{Level: general.ZstdDefault}).Append(nil, b)
}
