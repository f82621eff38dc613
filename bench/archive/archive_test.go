// Package archive measures pgcinch's archive beside pgBackRest and pg_receivewal.
// It has only benchmarks, each of which is one whole experiment. Newer versions of pgBackRest refuse to run as root.
//
//	go -C bench test ./archive -bench . -benchtime 1x -timeout 30m
//	go -C bench test ./archive -bench Folder -benchtime 1x -wal DIR/apt -major 18
package archive

import (
	"cmp"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	program = flag.String("pgcinch", "../../bin/pgcinch", "the program to measure")
	corpus  = flag.String("corpus", "../corpus/archive", "where the recorded WAL is kept")
	given   = flag.String("wal", "", "a `folder` of segments to use instead, such as one that make-corpus has filled")
	major   = flag.Int("major", corpusMajor, "the PostgreSQL version that wrote the segments of -wal")
	rounds  = flag.Int("rounds", 3, "how often each contender runs; the median counts")
)

const (
	// corpusMajor is the newest that Debian 12's pgBackRest knows.
	corpusMajor    = 15
	corpusSegments = 100
)

// pgcinch returns a copy of the program that the servers' user can run.
func pgcinch(b *testing.B) string {
	path := filepath.Join(pgtest.TempDir(b), "pgcinch")
	pgtest.Must(b, os.WriteFile(path, pgtest.ReadFile(b, *program), 0o755))
	return path
}

func run(b *testing.B, dir string, command ...string) {
	b.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	// A pipe would be held open by pgBackRest's background process.
	log, err := os.Create(filepath.Join(dir, "output"))
	pgtest.Must(b, err)
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	if err := cmd.Run(); err != nil {
		b.Fatalf("%q: %v\n%s", command, err, pgtest.ReadFile(b, log.Name()))
	}
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func bytesUnder(b *testing.B, dir string) (total float64) {
	for _, name := range pgtest.Files(b, dir) {
		info, err := os.Stat(filepath.Join(dir, name))
		pgtest.Must(b, err)
		total += float64(info.Size())
	}
	return total
}

// recordCorpus keeps the WAL of bench/workloads/pgbench-tpcb.sh, repeated until there is enough.
func recordCorpus(b *testing.B, dir string) {
	server := pgtest.Start(b, pgtest.Options{Major: corpusMajor, InitdbArgs: []string{"--data-checksums"}, Config: []string{
		"shared_buffers = 512MB", "checkpoint_timeout = 1h", "max_wal_size = 20GB", "wal_keep_size = 20GB",
	}})
	server.Run("pgbench", "--initialize", "--scale=5")
	before := server.SQL("SELECT pg_walfile_name(pg_switch_wal())")
	var names []string
	for len(names) <= corpusSegments {
		server.SQL("CHECKPOINT")
		server.Run("pgbench", "--no-vacuum", "--client=8", "--jobs=2", "--transactions=8000", "--protocol=prepared")
		names = slices.DeleteFunc(pgtest.Files(b, server.DataDir+"/pg_wal"), func(name string) bool { return name <= before })
	}
	server.Stop()
	pgtest.Must(b, os.MkdirAll(dir, 0o755))
	for _, name := range names[:corpusSegments] {
		pgtest.Must(b, os.WriteFile(filepath.Join(dir, name), pgtest.ReadFile(b, server.DataDir+"/pg_wal/"+name), 0o644))
	}
	pgtest.Must(b, os.WriteFile(dir+"/pg_control", pgtest.ReadFile(b, server.DataDir+"/global/pg_control"), 0o644))
}

// controlFor returns a new cluster's pg_control with the system identifier of a segment, which archivers compare.
func controlFor(b *testing.B, segment []byte) []byte {
	server := pgtest.Start(b, pgtest.Options{Major: *major})
	server.Stop()
	control, le, castagnoli := pgtest.ReadFile(b, server.DataDir+"/global/pg_control"), binary.LittleEndian, crc32.MakeTable(crc32.Castagnoli)
	end := 8 // where the CRC is depends on the version
	for le.Uint32(control[end:]) != crc32.Checksum(control[:end], castagnoli) {
		end += 4
	}
	copy(control, segment[24:32])
	le.PutUint32(control[end:], crc32.Checksum(control[:end], castagnoli))
	return control
}

// dataDir is as much of a data directory as archivers look at.
type dataDir struct {
	b        *testing.B
	path     string
	segments []string
}

func newDataDir(b *testing.B, segments int) dataDir {
	recorded, err := filepath.Abs(cmp.Or(*given, *corpus))
	pgtest.Must(b, err)
	if _, err := os.Stat(recorded + "/pg_control"); errors.Is(err, fs.ErrNotExist) && *given == "" {
		recordCorpus(b, recorded)
	}
	names := slices.DeleteFunc(pgtest.Files(b, recorded), func(name string) bool { return name == "pg_control" })
	d := dataDir{b, b.TempDir(), names[:min(len(names), segments)]}
	control, err := os.ReadFile(recorded + "/pg_control")
	if err != nil {
		control = controlFor(b, pgtest.ReadFile(b, recorded+"/"+names[0]))
	}
	pgtest.Must(b, errors.Join(os.MkdirAll(d.path+"/pg_wal/archive_status", 0o700), os.Mkdir(d.path+"/global", 0o700),
		os.WriteFile(d.path+"/PG_VERSION", fmt.Appendln(nil, *major), 0o600), os.WriteFile(d.path+"/global/pg_control", control, 0o600)))
	for _, name := range d.segments {
		// pgBackRest takes a link for an empty file. And a copy is in the page cache, as a server's new WAL is.
		pgtest.Must(b, os.WriteFile(d.path+"/pg_wal/"+name, pgtest.ReadFile(b, recorded+"/"+name), 0o600))
	}
	run(b, d.path, "sync")
	return d
}

// drain marks all segments ready, and times what the server's archiver then does.
func (d dataDir) drain(push ...string) float64 {
	status := d.path + "/pg_wal/archive_status/"
	for _, name := range d.segments {
		pgtest.Must(d.b, os.WriteFile(status+name+".ready", nil, 0o600))
	}
	return seconds(func() {
		for _, name := range d.segments {
			run(d.b, d.path, append(push, "pg_wal/"+name)...)
			pgtest.Must(d.b, os.Remove(status+name+".ready"))
		}
	})
}

// restore times the fetch of each segment. Replay takes no time here, so nothing can work ahead behind it.
func (d dataDir) restore(fetch ...string) float64 {
	return seconds(func() { d.fetchEach(fetch, func(string) {}) })
}

// check fetches each segment again, and compares it.
func (d dataDir) check(fetch ...string) {
	d.fetchEach(fetch, func(name string) {
		run(d.b, d.path, "cmp", restored, "pg_wal/"+name)
	})
}

const restored = "pg_wal/RECOVERYXLOG"

func (d dataDir) fetchEach(fetch []string, use func(name string)) {
	for _, name := range d.segments {
		run(d.b, d.path, append(fetch, name, restored)...)
		use(name)
		pgtest.Must(d.b, os.Remove(d.path+"/"+restored))
	}
}
