// Package wal keeps an archive's WAL, with the promises that PostgreSQL expects of
// archive_command and restore_command.
//
//   - A push that returns nil has stored a durable copy, and has decoded it and
//     compared it with the input. No push replaces or removes a stored file.
//   - An archive holds the segments of one cluster.
//   - A fetch gives the whole, checked file or nothing. It returns ErrAbsent only when
//     that costs the recovery nothing, because the server takes absence for the end of WAL.
package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal/index"
	"github.com/pgcinch/pgcinch/internal/wal/packfile"
)

// Config is what an Archive works with. All but Disk may be left out.
type Config struct {
	Disk *durable.Disk
	// Codec is that of new files.
	Codec archive.Codec
	// CacheDir holds prefetched files and the receipts of a backlog.
	CacheDir string
	// Progress follows the work on many files. Many goroutines call it.
	Progress func(done, total int64)
}

// Archive is the WAL of an archive. Any number of processes and goroutines may use it at once.
type Archive struct {
	core   *archive.Archive
	index  index.Index
	config Config
	spares []*Archive
	packs  *packfile.Reader
}

// New returns the WAL of an archive.
func New(core *archive.Archive, config Config) *Archive {
	config.Codec = cmp.Or(config.Codec, archive.Cinch)
	if config.Progress == nil {
		config.Progress = func(_, _ int64) {}
	}
	return &Archive{core, index.Index{Store: core.Store}, config, nil, &packfile.Reader{}}
}

func (a *Archive) sharingCores(files int) *Archive {
	return &Archive{a.core.SharingCores(files), a.index, a.config, a.spares, a.packs}
}

// form is that of new files.
func (a *Archive) form() archive.Form {
	return archive.Form{Codec: a.config.Codec, Sealed: a.core.Keys.Encrypts()}
}

// Core returns what the WAL shares with the backups.
func (a *Archive) Core() *archive.Archive { return a.core }

// Cache says where this machine caches what it knows of the archive.
func (a *Archive) Cache() cache.Place {
	return cache.Place{Disk: a.config.Disk, Dir: a.config.CacheDir, Archive: a.core.Store.Identity()}
}

// Has reports whether the archive holds a file. It does not read it.
func (a *Archive) Has(ctx context.Context, name walfile.Name) (bool, error) {
	return a.index.Has(ctx, name)
}

// Newest returns the last segment, by position and then by timeline, of those that accept takes.
func (a *Archive) Newest(ctx context.Context, accept func(walfile.Name) bool) (newest walfile.Name, found bool, err error) {
	for e, err := range a.index.Entries(ctx) {
		if err != nil {
			return newest, false, err
		}
		n := e.Name
		if n.Kind == walfile.Segment && !e.IsVariant() && (!found || n.Place > newest.Place || n.Place == newest.Place && n.Timeline > newest.Timeline) && accept(n) {
			newest, found = n, true
		}
	}
	return newest, found, nil
}

// errMoved means that an entry was found and then was not there: a conversion, an upgrade, a packing
// or a prune has been at work. Whoever needs the file looks for it again, up to maxLooks times.
var errMoved = errors.New("the archive lists the file but does not give it; try again, and check the store")

const maxLooks = 5

// orMoved is for the error of a call about an entry that has just been found.
func orMoved(e index.Entry, err error) error {
	if errors.Is(err, storage.ErrNotFound) {
		return fmt.Errorf("%s: %w", e.Name.Text, errMoved)
	}
	return err
}

// untilSettled repeats work that has found a file moved.
func untilSettled(work func() error) (err error) {
	for range maxLooks {
		if err = work(); !errors.Is(err, errMoved) {
			break
		}
	}
	return err
}
