package receive

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// rig is a server and a receiver in this process, where the race detector sees it.
type rig struct {
	*pgtest.Server
	t   *testing.T
	dir string
	durable.OS
	stalled atomic.Bool // the archive takes no segment, and reports no failure
}

func (r *rig) RenameNoReplace(from, to string) error {
	for r.stalled.Load() && strings.HasPrefix(filepath.Base(to), "0000") {
		time.Sleep(5 * time.Millisecond)
	}
	return r.OS.RenameNoReplace(from, to)
}

func newRig(t *testing.T, config ...string) *rig {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Options{SegmentMiB: 1, Config: append(config, "wal_keep_size = 1GB")})
	server.SQL("SET synchronous_commit = local", "CREATE TABLE filler (t text)")
	return &rig{Server: server, t: t, dir: t.TempDir()}
}

// receive starts a receiver, and returns the function that stops it.
func (r *rig) receive(config Config) (stop func()) {
	config.Server, config.NoLoop = replication.Server{ConnInfo: r.ConnInfo()}, true
	config.Disk, config.Log = durable.NewDisk(r), slog.New(slog.DiscardHandler)
	store, err := location.Open(r.t.Context(), r.dir, location.Options{Disk: config.Disk})
	pgtest.Must(r.t, err)
	config.Archive = wal.New(archive.New(store, archive.Config{Log: config.Log}), wal.Config{Disk: config.Disk, Codec: archive.None})
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() { done <- Run(ctx, config) }()
	r.WaitUntil("SELECT count(write_lsn) = 1 FROM pg_stat_replication")
	return func() {
		cancel()
		pgtest.Must(r.t, <-done)
	}
}

func (r *rig) writeSegments(count int) {
	for range count {
		r.SQL("INSERT INTO filler SELECT md5(i::text) FROM generate_series(1, 1000) i", "SELECT pg_switch_wal()")
	}
}

func (r *rig) count(pattern string) int {
	names, _ := filepath.Glob(filepath.Join(r.dir, pattern))
	return len(names)
}

// wantArchived compares the archive with the server's own files.
func (r *rig) wantArchived(atLeast int) {
	paths, _ := filepath.Glob(filepath.Join(r.dir, "0000*"))
	for _, path := range paths {
		own, _ := os.ReadFile(filepath.Join(r.DataDir, "pg_wal", filepath.Base(path)))
		if !bytes.Equal(pgtest.ReadFile(r.t, path), own) {
			r.t.Errorf("%s is not the server's", path)
		}
	}
	if len(paths) < atLeast {
		r.t.Errorf("only %d segments are archived", len(paths))
	}
}

const spooled = ".pgcinch-spool/0000*"

func TestShippingHoldsStreamingBackWithoutLosingTheServer(t *testing.T) {
	r := newRig(t, "wal_sender_timeout = 2s")
	stop := r.receive(Config{Slot: replication.Slot{Name: "wal", Create: true}})
	r.stalled.Store(true)
	r.writeSegments(8)
	pgtest.WaitFor(t, "a backlog", func() bool { return r.count(spooled) > maxWaiting })
	r.WaitUntil(fmt.Sprintf("SELECT reply_time > '%s'::timestamptz + '3s' FROM pg_stat_replication", r.SQL("SELECT now()")))
	if got := r.count(spooled); got != maxWaiting+1 {
		t.Errorf("the spool has %d segments", got)
	}
	r.stalled.Store(false)
	r.WaitUntil("SELECT flush_lsn >= pg_current_wal_flush_lsn() FROM pg_stat_replication")
	stop()
	r.wantArchived(8)
}

func TestAStalledArchiveHoldsUpNoSynchronousCommit(t *testing.T) {
	r := newRig(t, "synchronous_standby_names = 'pgcinch'")
	stop := r.receive(Config{Synchronous: true, Slot: replication.Slot{Name: "wal", Create: true}})
	r.stalled.Store(true)
	r.writeSegments(8)
	r.SQL("INSERT INTO filler VALUES ('')")
	if got := r.count(spooled); got < 8 {
		t.Errorf("the spool has %d segments", got)
	}
	r.stalled.Store(false)
	stop()
	r.wantArchived(8)
}

func TestWhenTheStreamWaits(t *testing.T) {
	for b, want := range map[backlog]string{
		{waiting: 0, room: 0, canWait: true}:                      "false <nil>",
		{waiting: 1, room: 100, canWait: true}:                    "false <nil>",
		{waiting: 2, room: 100, canWait: true}:                    "true <nil>",
		{waiting: 50, room: 100}:                                  "false <nil>",
		{waiting: 50, room: 50}:                                   "true <nil>",
		{waiting: 1, room: 0}:                                     "true <nil>",
		{waiting: 50, room: 2, archiveDown: true, canWait: true}:  "false <nil>",
		{waiting: 50, room: 1, archiveDown: true, canWait: false}: "false " + errSpoolFull.Error(),
	} {
		if got := fmt.Sprintln(b.mustWait()); got != want+"\n" {
			t.Errorf("%+v: got %s, want %s", b, got, want)
		}
	}
}
