package source

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// The roles have the least that each way of reading needs.
const streamer, reader = "streamer", "reader"

var roles = []string{streamer, reader}

func forEachMajor(t *testing.T, test func(t *testing.T, major int)) {
	t.Parallel()
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		t.Parallel()
		test(t, major)
	})
}

func startServer(t *testing.T, major int, config ...string) *pgtest.Server {
	options := pgtest.Options{Major: major, SegmentMiB: 1, InitdbArgs: []string{"--data-checksums"}, Config: append(config, "wal_keep_size = 1GB", "shared_buffers = 16MB")}
	server := pgtest.Start(t, options)
	prepare(server)
	return server
}

func prepare(server *pgtest.Server) {
	functions := "pg_backup_start, pg_backup_stop"
	if server.Major < 15 {
		functions = "pg_start_backup, pg_stop_backup(boolean, boolean)"
	}
	server.SQL("CREATE ROLE streamer LOGIN REPLICATION", "CREATE ROLE reader LOGIN", "GRANT EXECUTE ON FUNCTION "+functions+" TO reader",
		"CREATE TABLE kept AS SELECT i, md5(i::text) FROM generate_series(1, 5000) i")
}

func startStandby(t *testing.T, primary *pgtest.Server) *pgtest.Server {
	standby := primary.BaseBackup()
	standby.Configure("primary_conninfo = '" + primary.ConnInfo() + "'")
	pgtest.WriteFile(t, standby.DataDir+"/standby.signal", nil)
	standby.Start()
	return standby
}

func catchUp(standby, primary *pgtest.Server) {
	standby.WaitUntil("SELECT pg_last_wal_replay_lsn() >= '" + primary.SQL("SELECT pg_current_wal_flush_lsn()") + "'")
}

// optionsFor streams as the role streamer, and otherwise reads the data directory.
func optionsFor(server *pgtest.Server, role string) Options {
	options := Options{Server: replication.Server{ConnInfo: server.ConnInfo(), User: role}, Fast: true, Label: `it's a \label`}
	if role != streamer {
		options.DataDir = server.DataDir
	}
	return options
}

// backup is a backup that is assembled as it is taken.
type backup struct {
	*Source
	t     *testing.T
	start Start
	end   End
	files []File
	copy  *pgtest.Server
	log   *bytes.Buffer
}

func open(t *testing.T, options Options) *backup {
	t.Helper()
	log := new(bytes.Buffer)
	options.Log = slog.New(slog.NewTextHandler(log, nil))
	s, err := Open(t.Context(), options)
	pgtest.Must(t, err)
	t.Cleanup(s.Close)
	return &backup{Source: s, t: t, log: log, copy: pgtest.Empty(t, s.Cluster.Major)}
}

func (b *backup) begin() *backup {
	b.t.Helper()
	var err error
	b.start, err = b.Start(b.t.Context())
	pgtest.Must(b.t, err)
	return b
}

func (b *backup) mkdir(name string) {
	pgtest.Must(b.t, os.Mkdir(filepath.Join(b.copy.DataDir, name), 0o700)) // which fails if it comes twice, or before its parent
	var owner syscall.Stat_t
	pgtest.Must(b.t, syscall.Stat(filepath.Dir(b.copy.DataDir), &owner))
	pgtest.Must(b.t, os.Chown(filepath.Join(b.copy.DataDir, name), int(owner.Uid), int(owner.Gid)))
}

func (b *backup) write(name string, content []byte) {
	pgtest.WriteFile(b.t, filepath.Join(b.copy.DataDir, name), content)
}

// finish reads all files, and stops. A data directory is read only once it has all been listed, and
// meanwhile is called between the two. When streaming, it is called after the first file.
func (b *backup) finish(meanwhile func()) (err error) {
	meanwhile = sync.OnceFunc(meanwhile)
	b.mkdir("")
	for f, err := range b.Files(b.t.Context()) {
		if err != nil {
			return err
		}
		if b.files = append(b.files, f); f.Kind == Folder {
			b.mkdir(f.Path)
		} else if f.Reader != nil {
			meanwhile()
			content := make([]byte, f.Size)
			if _, err := io.ReadFull(f.Reader, content); err != nil {
				return err
			}
			b.write(f.Path, content)
		}
	}
	meanwhile()
	var readers errgroup.Group
	readers.SetLimit(4)
	contents := make([][]byte, len(b.files))
	for i, f := range b.files {
		if f.Kind == Regular && f.Reader == nil {
			contents[i] = bytes.Repeat([]byte{0xFF}, int(f.Size))
			readers.Go(func() error { return f.ReadAt(contents[i], 0) })
		}
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	for i, content := range contents {
		if content != nil {
			b.write(b.files[i].Path, content)
		}
	}
	if b.end, err = b.Stop(b.t.Context()); strings.Contains(b.log.String(), "this machine's clock") {
		b.t.Errorf("the server's clock was not read: %s", b.log)
	}
	return err
}

// discard lists all files, and stops.
func (b *backup) discard() error {
	for _, err := range b.Files(b.t.Context()) {
		if err != nil {
			return err
		}
	}
	_, err := b.Stop(b.t.Context())
	return err
}

func take(t *testing.T, options Options) *backup {
	t.Helper()
	b := open(t, options).begin()
	pgtest.Must(t, b.finish(func() {}))
	return b
}

func (b *backup) paths() (paths []string) {
	for _, f := range b.files {
		paths = append(paths, fmt.Sprint(f.Path, map[Kind]string{Folder: "/"}[f.Kind]))
	}
	return slices.Sorted(slices.Values(paths))
}

// recoverCopy gives the copy no WAL beyond the backup's end, and starts it. Its tablespaces are in place.
func (b *backup) recoverCopy() *pgtest.Server {
	b.t.Helper()
	b.write("backup_label", []byte(b.end.Label))
	b.write("global/pg_control", b.end.Control)
	history, err := b.History(b.t.Context())
	pgtest.Must(b.t, err)
	if b.Cluster.Timeline > 1 {
		b.write(path.Join("pg_wal", walfile.HistoryOf(b.Cluster.Timeline).Text), []byte(history))
	}
	ancestry, err := walfile.ParseHistory(b.Cluster.Timeline, history)
	pgtest.Must(b.t, err)
	size := b.Cluster.SegmentSize
	for from := b.start.LSN.SegmentStart(size); from < b.end.LSN; from += walfile.LSN(size) {
		var wal bytes.Buffer
		name, to := ancestry.SegmentAt(from, size), min(from+walfile.LSN(size), b.end.LSN)
		pgtest.Must(b.t, b.CopyWAL(b.t.Context(), name.Timeline, from, to, &wal))
		if wal.Len() != int(to-from) {
			b.t.Fatalf("%d bytes came from %s to %s", wal.Len(), from, to)
		}
		b.write(path.Join("pg_wal", name.Text), append(wal.Bytes(), make([]byte, int(size)-wal.Len())...))
	}
	b.write("recovery.signal", nil)
	b.copy.Configure("allow_in_place_tablespaces = on", "restore_command = 'false'")
	b.copy.Start()
	b.copy.WaitUntil("SELECT NOT pg_is_in_recovery()")
	return b.copy
}

func wantRows(t *testing.T, got, want *pgtest.Server, tables ...string) {
	t.Helper()
	for _, table := range tables {
		query := "SELECT count(*), sum(hashtext(t::text)) FROM " + table + " t"
		if got, want := got.SQL(query), want.SQL(query); got != want {
			t.Errorf("%s has %s, want %s", table, got, want)
		}
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %q", err, phrase)
	}
}

// shell runs a script in the server's data directory, as its user.
func shell(t *testing.T, server *pgtest.Server, script string) {
	t.Helper()
	cmd := pgtest.Command("/bin/sh", "-ec", script)
	cmd.Dir = server.DataDir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}
