package archive

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/store"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
)

// ErrAbsent means that the archive is in order and surely does not hold the file.
var ErrAbsent = errors.New("not in the archive")

const fetchDraftPrefix = ".pgcinch-fetch-"

// Fetch restores the file called name to the path dest, replacing a file there.
// After an error, dest is as it was.
func (a *Archive) Fetch(name, dest string) error {
	wanted, err := walfile.Parse(name)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(dest); dest == "" || err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the destination %q is not a regular file; name the file to write", dest)
	}
	if a.fetchPrefetched(wanted, dest) {
		return nil
	}
	err = a.fetchStored(wanted, dest)
	if errors.Is(err, ErrAbsent) && wanted.Kind == walfile.Partial {
		if err := a.fetchStored(wanted.AsReceived(), dest); !errors.Is(err, ErrAbsent) {
			return err
		}
	}
	return err
}

func (a *Archive) fetchStored(wanted walfile.Name, dest string) error {
	m, err := a.readMarkers()
	if err != nil {
		return err
	}
	if err := a.fetchEntry(newEntry(wanted, Cinch, m.sealed), m, dest); !errors.Is(err, store.ErrAbsent) {
		return err
	}
	for range maxRounds {
		if err := a.findAndFetch(wanted, m, dest); !errors.Is(err, store.ErrAbsent) {
			return err
		}
	}
	return fmt.Errorf("%s: %w", wanted.Text, errRestless)
}

// findAndFetch returns store.ErrAbsent if the file moved while it was sought.
//
// It looks twice before it gives up. A file that Convert renames, or that a
// receiver moves in from its spool, can hide from one look but not from both.
func (a *Archive) findAndFetch(wanted walfile.Name, m markers, dest string) error {
	found, err := a.lookup(wanted)
	if err != nil {
		return err
	}
	var spooled spill.Buffer
	defer spooled.Close()
	var whole bool
	var spoolErr error
	if len(found.entries) == 0 {
		whole, spoolErr = a.readSpooled(&spooled, wanted, m, dest)
		if found, err = a.search(wanted); err != nil {
			return err
		}
	}
	switch {
	case len(found.entries) > 0:
		return a.fetchEntry(found.entries[0], m, dest)
	case found.stranger != "":
		return a.unreadableForm(found.stranger)
	case spoolErr != nil:
		return spoolErr
	}
	// Reading the markers last shows that the search was not that of an empty mount point.
	if _, err := a.requireArchive(); err != nil {
		return err
	}
	if spooled.Content().Size() == 0 {
		return fmt.Errorf("%s is %w", wanted.Text, ErrAbsent)
	}
	a.config.Log.Info("serving a segment from the receiver's spool", "file", wanted.Text)
	return a.writeDest(dest, func(draft *durable.Draft) error {
		if _, err := io.Copy(draft, spooled.Content()); err != nil || whole {
			return err
		}
		return markPadded(draft.Path())
	})
}

func (a *Archive) unreadableForm(object string) error {
	return fmt.Errorf("%s is there in a form that pgcinch does not read; unpack it and store it with `pgcinch wal push`", a.store.Path(object))
}

// fetchEntry returns store.ErrAbsent if there is no such entry.
func (a *Archive) fetchEntry(e entry, m markers, dest string) error {
	stored, err := a.store.Get(e.object)
	if err != nil {
		return err
	}
	defer stored.Close()
	if a.checkMarked(e, m) != nil { // the first push may have come since they were read
		if m, err = a.requireArchive(); err != nil {
			return err
		}
	}
	head, err := a.deliver(e, stored, m, dest)
	if err != nil {
		return withAdvice(err, "put a good copy in its place, or recover to a target before it")
	}
	a.prefetch(e, int64(head.SegmentSize), dest)
	return nil
}

func (a *Archive) deliver(e entry, stored io.Reader, m markers, dest string) (head xlog.PageHeader, err error) {
	err = a.writeDest(dest, func(draft *durable.Draft) (err error) {
		head, err = a.restoreOwn(draft, e, stored, m)
		return err
	})
	return head, err
}

// writeDest makes dest whatever write gives, if that succeeds.
func (a *Archive) writeDest(dest string, write func(*durable.Draft) error) error {
	disk, folder := a.config.Disk, durable.Parent(dest)
	disk.RemoveStaleDrafts(folder, fetchDraftPrefix)
	draft, err := disk.NewDraft(folder, fetchDraftPrefix, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", dest, err)
	}
	defer draft.Discard()
	if err := write(draft); err != nil {
		return err
	}
	// The server flushes the file if it keeps it, and asks again after a crash.
	return draft.PublishUnsynced(dest, durable.Replace)
}
