package wal

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// ErrAbsent means that the archive is in order and surely does not hold the file.
var ErrAbsent = errors.New("not in the archive")

// Values and limits of FetchOptions.
const (
	// AutoPrefetch is usualPrefetch, but none for the plain or encrypted files of a local folder.
	AutoPrefetch  = -1
	usualPrefetch = 16
	MaxPrefetch   = 1024
	// NoSpool makes a fetch serve the archive alone.
	NoSpool = "none"
)

// FetchOptions say how to fetch. The zero value works.
type FetchOptions struct {
	// Prefetch is how many following segments to get ready, or AutoPrefetch.
	Prefetch int
	// Detach, if set, starts a process that inherits lock and calls Prefetch with it.
	Detach func(lock *os.File) error
	// Spool is the folder of a receiver whose open segment is to be served, or NoSpool.
	// Unless it is set, the archive tells where that is.
	Spool string
	// StopAtGap lets a recovery end at a missing file, although the archive has later WAL.
	StopAtGap bool
	// NoServer says that no server asks, whatever data directory lies around.
	NoServer bool
}

// fetcher is one fetch.
type fetcher struct {
	*Archive
	FetchOptions
	wanted walfile.Name
	dest   string
	// server is the data directory of the server that asks, if one does. Its control is zero if it cannot be read.
	server  datadir.Dir
	control datadir.Control

	// A fetch from several archives sets these. With storedOnly it takes a file that the store lacks
	// for absent, without proof. An unfinished segment from a spool goes to padded, and is not served.
	storedOnly bool
	padded     *spooled
}

func (a *Archive) newFetcher(name, dest string, options FetchOptions) (*fetcher, error) {
	wanted, err := walfile.Parse(name)
	if err != nil {
		return nil, err
	}
	if info, err := os.Lstat(dest); dest == "" || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the destination %q is not a regular file; name the file to write", dest)
	}
	f := &fetcher{Archive: a, FetchOptions: options, wanted: wanted, dest: dest}
	return f, f.findServer()
}

// Fetch restores the file called name to the path dest, replacing a file there.
// After an error, dest is as it was.
func (a *Archive) Fetch(ctx context.Context, name, dest string, options FetchOptions) error {
	if len(a.spares) > 0 {
		return a.andSpares().Fetch(ctx, name, dest, options)
	}
	f, err := a.newFetcher(name, dest, options)
	if err != nil {
		return err
	}
	if f.takePrefetched(ctx) {
		return nil
	}
	err = f.fetch(ctx)
	if errors.Is(err, ErrAbsent) && f.wanted.Kind == walfile.Partial {
		f.wanted = f.wanted.AsReceived()
		if err := f.fetch(ctx); !errors.Is(err, ErrAbsent) {
			return err
		}
	}
	return err
}

// findServer looks around dest, and then at the working directory, where a server runs its restore_command.
func (f *fetcher) findServer() (err error) {
	if f.NoServer {
		return nil
	}
	var found bool
	if f.server, found = datadir.Above(durable.Parent(f.dest)); !found {
		f.server, found = datadir.At(".")
	}
	if !found {
		return nil
	}
	if f.control, err = f.server.Control(); err == nil {
		return nil
	}
	// The identifier comes first in every version, and never changes.
	switch content, err := os.ReadFile(f.server.Path(datadir.ControlPath)); {
	case len(content) >= 8:
		f.control = datadir.Control{SystemID: binary.LittleEndian.Uint64(content)}
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return nil
}

// checkCluster fails if the WAL of a cluster is not for the server that asks.
func (f *fetcher) checkCluster(systemID uint64) error {
	if f.control.SystemID == 0 || systemID == f.control.SystemID {
		return nil
	}
	return fmt.Errorf("the archive %s belongs to the cluster with system identifier %d, but the data directory %s to %d; name this cluster's own archive (a major upgrade makes a new cluster)",
		f.core.Store.Path(""), systemID, f.server, f.control.SystemID)
}

func (f *fetcher) fetch(ctx context.Context) error {
	for began := time.Now(); ; time.Sleep(gapPoll) {
		err := untilSettled(func() error { return f.lookAndServe(ctx) })
		if gap, ok := errors.AsType[*gapError](err); !ok || !gap.mayFill || time.Since(began) > gapWait {
			return err
		}
	}
}

// lookAndServe looks twice before it gives up. A file that is being converted or packed, or that
// a receiver moves in from its spool, can hide from one look but not from both.
func (f *fetcher) lookAndServe(ctx context.Context) error {
	var found index.Holdings
	var lookup errgroup.Group
	lookup.Go(func() (err error) {
		found, err = f.index.Glance(ctx, f.wanted)
		return err
	})
	m, err := f.core.ReadMarkers(ctx)
	if err = cmp.Or(err, lookup.Wait()); err != nil {
		return err
	}
	if m.Bound {
		if err := f.checkCluster(m.Owner); err != nil {
			return err
		}
	}
	if len(found.Entries) > 0 {
		return f.serve(ctx, found.Entries, m)
	} else if f.storedOnly {
		return ErrAbsent
	}
	spooled, spoolErr := f.readSpools(ctx, m)
	defer spooled.close()
	around, err := f.index.Search(ctx, f.wanted)
	switch {
	case err != nil:
		return err
	case len(around.Entries) > 0:
		return f.serve(ctx, around.Entries, m)
	case around.Unreadable != "":
		return f.unreadableForm(around.Unreadable)
	case spoolErr != nil:
		return spoolErr
	}
	return f.answerUnarchived(ctx, around, spooled)
}

// answerUnarchived is for a file that the store does not have.
func (f *fetcher) answerUnarchived(ctx context.Context, around index.Surroundings, spooled *spooled) error {
	// Reading the markers last shows that the search was not that of an empty mount point.
	// With them, the note of a receiver's spool may have been lost, unless the user has spoken for it.
	m, err := f.requireArchive(ctx)
	if err != nil && (!errors.Is(err, ErrMarkersLost) || f.Spool == "") {
		return err
	}
	if m.Bound {
		if err := f.checkCluster(m.Owner); err != nil {
			return err
		}
	}
	if !spooled.whole {
		if err := f.checkForGap(ctx, around.Later, spooled); err != nil {
			return err
		}
	}
	if !spooled.usable() {
		if err := f.readUpToFork(ctx, spooled, m); err != nil {
			return err
		}
	}
	if f.padded != nil && spooled.usable() && !spooled.whole {
		if spooled.size > f.padded.size {
			*f.padded, *spooled = *spooled, *f.padded
		}
		return ErrAbsent
	}
	if !spooled.usable() {
		return fmt.Errorf("%s is %w", f.wanted.Text, ErrAbsent)
	}
	return f.serveSpooled(spooled)
}

// serve restores the first of the entries that hold the wanted file.
func (f *fetcher) serve(ctx context.Context, entries []index.Entry, m archive.Markers) error {
	e := entries[0]
	if e.Packed && f.prefetchFrom(e) && f.takePrefetched(ctx) {
		return nil
	}
	advise := func(err error) error {
		return withAdvice(err, remedy(e)+", or recover to a target before it, with recovery_prefetch = off from PostgreSQL 15 on")
	}
	if len(entries) > 1 {
		if err := f.checkTwins(ctx, e, entries[1:], m); err != nil {
			return err
		}
	}
	stored, err := f.open(ctx, e)
	if err != nil {
		return advise(err)
	}
	defer stored.Close()
	head, err := f.deliver(e, stored, m)
	if errors.Is(err, archive.ErrUnusable) && e.Codec != archive.Cinch && f.mayBeUnderWay(ctx, e) {
		return fmt.Errorf("%s is %w yet: another program seems to be writing it", f.wanted.Text, ErrAbsent)
	} else if err != nil {
		return advise(err)
	}
	f.prefetchAfter(ctx, e, int64(head.SegmentSize))
	return nil
}

// mayBeUnderWay reports whether a standby should wait for a file, which a command such as cp or gzip writes under its final name.
func (f *fetcher) mayBeUnderWay(ctx context.Context, e index.Entry) bool {
	info, err := f.core.Store.Stat(ctx, e.Object)
	return err == nil && time.Since(info.Stored) < gapWait && f.serverWaits(ctx)
}

// checkTwins fails if another entry holds other content than e. One that is damaged says nothing against e.
func (a *Archive) checkTwins(ctx context.Context, e index.Entry, twins []index.Entry, m archive.Markers) error {
	var content spill.Buffer
	defer content.Close()
	src, err := a.load(ctx, &content, e, m)
	if err != nil {
		return err
	}
	for _, twin := range twins {
		if twin != e && errors.Is(a.compare(ctx, twin, src), stream.ErrDiffers) {
			advice := "find out which is right, and remove the other"
			if e.Packed || twin.Packed {
				advice += ", but a pack only once `pgcinch wal convert` has stored its other segments singly"
			}
			return fmt.Errorf("%s holds other content than %s; %s", a.core.Store.Path(e.Object), twin.Object, advice)
		}
	}
	return nil
}

func (f *fetcher) deliver(e index.Entry, stored io.Reader, m archive.Markers) (head xlog.PageHeader, err error) {
	err = f.writeDest(func(draft *durable.Draft) (err error) {
		if head, err = f.restore(draft, e, stored, m); err != nil || !e.Name.HoldsWAL() {
			return err
		}
		return f.checkCluster(head.SystemID)
	})
	return head, err
}

const fetchDraftPrefix = ".pgcinch-fetch-"

// writeDest makes dest whatever write gives, if that succeeds.
func (f *fetcher) writeDest(write func(*durable.Draft) error) error {
	disk, folder := f.config.Disk, durable.Parent(f.dest)
	disk.RemoveStaleDrafts(folder, fetchDraftPrefix)
	draft, err := disk.NewDraft(folder, fetchDraftPrefix, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", f.dest, err)
	}
	defer draft.Discard()
	if err := write(draft); err != nil {
		return err
	}
	// The server flushes the file if it keeps it, and asks again after a crash.
	return draft.PublishUnsynced(f.dest, durable.Replace)
}

// removeFetchDrafts clears away what killed fetches have left in a folder. Once a recovery has ended, no fetch comes to do that.
func removeFetchDrafts(disk *durable.Disk, walDir string) {
	if server, ok := datadir.Above(walDir); ok && !server.InArchiveRecovery() {
		disk.RemoveDrafts(walDir, fetchDraftPrefix, 0)
	} else {
		disk.RemoveStaleDrafts(walDir, fetchDraftPrefix)
	}
}
