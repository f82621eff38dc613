package main

import (
	"cmp"
	"os"
	"path/filepath"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
	"github.com/pgcinch/pgcinch/journal"
)

// disk is where a log is put: a folder, and a delay that is added to each sync there.
type disk struct {
	dir   string
	delay time.Duration
}

// afterSync adds the delay. It blocks the thread in a system call, as a sync does.
func (d disk) afterSync(err error) error {
	if d.delay > 0 {
		// Select is the one sleep that Linux and macOS share. A signal may end it early.
		for end := time.Now().Add(d.delay); time.Now().Before(end); {
			left := unix.NsecToTimeval(max(0, time.Until(end).Nanoseconds()))
			_, _ = unix.Select(0, nil, nil, nil, &left)
		}
	}
	return err
}

// settle syncs a folder and its files, so that preparing them is no part of what is measured.
func settle(dir string) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range append(paths, dir) {
		file, openErr := os.Open(path)
		if openErr != nil {
			return openErr
		}
		err = cmp.Or(err, file.Sync(), file.Close())
	}
	return err
}

// openJournal is journal.Open with the file system as an argument, which is no part of the API.
//
//go:linkname openJournal github.com/pgcinch/pgcinch/journal.open
func openJournal(dir logfs.Dir, options journal.Options, first uint64) (*journal.Journal, error)

type delayedDir struct {
	logfs.Dir
	disk disk
}

func (d delayedDir) Open(name string, access logfs.Access) (logfs.File, error) {
	file, err := d.Dir.Open(name, access)
	if err != nil {
		return nil, err
	}
	return delayedFile{file, d.disk}, nil
}

type delayedFile struct {
	logfs.File
	disk disk
}

func (f delayedFile) Sync() error { return f.disk.afterSync(f.File.Sync()) }

type delayedPebbleFile struct {
	vfs.File
	disk disk
}

func (f delayedPebbleFile) SyncData() error { return f.disk.afterSync(f.File.SyncData()) }
