package wal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
	"github.com/pgcinch/pgcinch/internal/wal/prefetch"
)

// This file connects fetches to package prefetch.

func (a *Archive) recovery(dest string, detach func(*os.File) error) prefetch.Recovery {
	return prefetch.Recovery{Source: copySource{a}, Cache: a.Cache(), Dir: durable.Parent(dest), Detach: detach}
}

// Prefetch is the work of the process that FetchOptions.Detach starts for a fetch to dest.
func (a *Archive) Prefetch(ctx context.Context, dest string, lock *os.File) error {
	return a.recovery(dest, nil).Work(ctx, lock)
}

// prefetchAfter starts on the segments that follow one which came from the archive.
func (f *fetcher) prefetchAfter(ctx context.Context, e index.Entry, segmentSize int64) {
	count, asked := f.FetchOptions.Prefetch, f.FetchOptions.Prefetch != AutoPrefetch
	if !asked {
		count = usualPrefetch
	}
	remote := f.core.Store.Capabilities().Latency
	savesWork := remote || !e.Sealed && e.Codec != archive.None
	if count == 0 || e.Name.Kind != walfile.Segment || !asked && !savesWork {
		return
	}
	if err := f.recovery(f.dest, f.Detach).Start(ctx, e.Name, segmentSize, count, asked); err != nil && (asked || remote) {
		f.core.Log.Warn("nothing is prefetched", "cause", err)
	}
}

// copyLabel is what is known of a segment's copy. The copy is decoded and checked. That of
// an encrypted segment is as it is stored, and is checked when it is used.
type copyLabel struct {
	owner  uint64 // of the archive, or 0
	digest uint64 // of the stored file
	file   string // the stored file's name, without its folder
}

const copyLabelFormat = "%d-%x-%s"

// takePrefetched reports whether the cache could serve the fetch.
func (f *fetcher) takePrefetched(ctx context.Context) bool {
	return f.FetchOptions.Prefetch != 0 && f.recovery(f.dest, f.Detach).Take(f.wanted, func(c prefetch.Copy) error {
		var l copyLabel
		if _, err := fmt.Sscanf(c.Label, copyLabelFormat, &l.owner, &l.digest, &l.file); err != nil {
			return err
		}
		e, ok := index.Parse(l.file)
		if !ok || !f.core.Store.Capabilities().Latency && !f.stillStores(ctx, l) {
			return errors.New("the archive has changed")
		}
		if e.Sealed {
			_, err := f.deliver(e, bytes.NewReader(c.Content), archive.Markers{Bound: l.owner != 0, Owner: l.owner})
			return err
		}
		head, _ := xlog.ParsePageHeader(c.Content)
		if err := f.checkCluster(head.SystemID); err != nil || f.config.Disk.Rename(c.Path, f.dest) == nil {
			return err
		}
		// The cache may be on another file system.
		return f.writeDest(func(draft *durable.Draft) error {
			_, err := draft.Write(c.Content)
			return err
		})
	})
}

// stillStores reports whether a fetch from the archive would give what a copy holds. In a folder that is cheap to check.
func (f *fetcher) stillStores(ctx context.Context, l copyLabel) bool {
	if m, err := f.core.ReadMarkers(ctx); err != nil || m.Owner != l.owner {
		return false
	}
	_, stored, err := f.openOnly(ctx, f.wanted)
	if err != nil {
		return false
	}
	defer stored.Close()
	digest := xxhash.New()
	_, err = io.Copy(digest, stored)
	return err == nil && digest.Sum64() == l.digest
}

// openOnly opens a file that is stored once. Anything else is left to a fetch.
func (a *Archive) openOnly(ctx context.Context, name walfile.Name) (index.Entry, io.ReadCloser, error) {
	found, err := a.index.Lookup(ctx, name)
	if err != nil || len(found.Entries) != 1 {
		return index.Entry{}, nil, cmp.Or(err, errors.New("the file is not there, or there twice"))
	}
	stored, err := a.open(ctx, found.Entries[0])
	return found.Entries[0], stored, err
}

// copySource is a prefetch.Source.
type copySource struct{ archive *Archive }

func (s copySource) Has(ctx context.Context, name walfile.Name) bool {
	has, _ := s.archive.Has(ctx, name)
	return has
}

func (s copySource) Copier(ctx context.Context, segments int) (_ prefetch.Copier, atOnce int, _ error) {
	a := s.archive.sharingCores(segments)
	if atOnce = a.core.Coders(); a.core.Store.Capabilities().Latency {
		atOnce = a.core.Parallel
	}
	m, err := a.core.ReadMarkers(ctx)
	return func(dst io.Writer, name walfile.Name, limit int64) (string, error) {
		return a.writeCopy(ctx, dst, name, limit, m)
	}, atOnce, err
}

func (a *Archive) writeCopy(ctx context.Context, dst io.Writer, name walfile.Name, limit int64, m archive.Markers) (label string, _ error) {
	e, object, err := a.openOnly(ctx, name)
	if err != nil {
		return "", err
	}
	defer object.Close()
	digest := xxhash.New()
	stored := io.TeeReader(io.LimitReader(object, limit), digest)
	switch {
	case e.Sealed:
		_, err = io.Copy(dst, stored)
	case a.core.Store.Capabilities().Latency: // a coder is not to wait for the network
		var download spill.Buffer
		defer download.Close()
		if _, err = io.Copy(&download, stored); err == nil {
			_, err = a.restore(dst, e, download.Content(), m)
		}
	default:
		_, err = a.restore(dst, e, stored, m)
	}
	return fmt.Sprintf(copyLabelFormat, m.Owner, digest.Sum64(), path.Base(e.Object)), err
}
