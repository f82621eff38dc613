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

func (f *fetcher) prefetchCount() (count int, asked bool) {
	if f.FetchOptions.Prefetch == AutoPrefetch {
		return usualPrefetch, false
	}
	return f.FetchOptions.Prefetch, true
}

// prefetchFrom reports whether a prefetcher has been started on the wanted segment
// itself. In a pack it would otherwise have to decode again all that this fetch does.
func (f *fetcher) prefetchFrom(e index.Entry) bool {
	count, asked := f.prefetchCount()
	return count > 0 && (asked || f.server != "") && f.recovery(f.dest, f.Detach).StartAt(e.Name, e.Pack().SegmentSize, count)
}

// prefetchAfter starts on the segments that follow one which came from the archive.
func (f *fetcher) prefetchAfter(ctx context.Context, e index.Entry, segmentSize int64) {
	count, asked := f.prefetchCount()
	slow := f.core.Store.Capabilities().Latency || e.Packed
	savesWork := slow || !e.Sealed && e.Codec != archive.None
	if count == 0 || e.Name.Kind != walfile.Segment || !asked && !savesWork {
		return
	}
	if err := f.recovery(f.dest, f.Detach).Start(ctx, e.Name, segmentSize, count, asked); err != nil && (asked || slow) {
		f.core.Log.Warn("nothing is prefetched", "cause", err)
	}
}

// copyLabel is what is known of a segment's copy. The copy is decoded and checked. That of
// an encrypted segment is as it is stored, and is checked when it is used. One from an
// encrypted pack is decoded, and encrypted to the private key that has opened the pack.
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
	e, _, err := f.findOnly(ctx, f.wanted)
	if err != nil {
		return false
	}
	if e.Packed {
		digest, err := f.identifyPack(ctx, e)
		return err == nil && digest == l.digest
	}
	stored, err := f.open(ctx, e)
	if err != nil {
		return false
	}
	defer stored.Close()
	digest := xxhash.New()
	_, err = io.Copy(digest, stored)
	return err == nil && digest.Sum64() == l.digest
}

// identifyPack stands in for the digest of a pack, which is too large to read for each segment.
func (a *Archive) identifyPack(ctx context.Context, e index.Entry) (uint64, error) {
	info, err := a.core.Store.Stat(ctx, e.Object)
	return xxhash.Sum64String(fmt.Sprint(e.Object, info.Size, info.Stored.UnixNano())), err
}

// findOnly finds a file that is stored once, but for any packs that hold it too. Anything else is left to a fetch.
func (a *Archive) findOnly(ctx context.Context, name walfile.Name) (_ index.Entry, packed []index.Entry, _ error) {
	found, err := a.index.Glance(ctx, name)
	if err != nil || len(found.Entries) == 0 || len(found.Entries) > 1 && !found.Entries[1].Packed {
		return index.Entry{}, nil, cmp.Or(err, errors.New("the file is not there, or there twice"))
	}
	return found.Entries[0], found.Entries[1:], nil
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
	return func(dst io.Writer, name walfile.Name, limit int64, inOrder func(func())) (string, error) {
		e, twins, err := a.findOnly(ctx, name)
		var stored io.ReadCloser
		open := func() {
			if len(twins) > 0 {
				err = a.checkTwins(ctx, e, twins, m)
			}
			if err == nil {
				stored, err = a.open(ctx, e)
			}
		}
		if e.Packed {
			inOrder(open)
		} else {
			open()
		}
		if err != nil {
			return "", err
		}
		defer stored.Close()
		if e.Packed {
			return a.writePackedCopy(ctx, dst, e, stored, m)
		}
		return a.writeCopy(dst, e, io.LimitReader(stored, limit), m)
	}, atOnce, err
}

func (a *Archive) writePackedCopy(ctx context.Context, dst io.Writer, e index.Entry, segment io.Reader, m archive.Markers) (label string, _ error) {
	digest, err := a.identifyPack(ctx, e)
	if err != nil {
		return "", err
	}
	label = fmt.Sprintf(copyLabelFormat, m.Owner, digest, e.Name.Text+archive.Form{Codec: archive.None, Sealed: e.Sealed}.Suffix())
	if !e.Sealed {
		_, err = a.restore(dst, e, segment, m)
		return label, err
	}
	sealed, err := a.core.Keys.EncryptToSelf(dst)
	if err != nil {
		return "", err
	}
	if _, err = a.restore(sealed, e, segment, m); err != nil {
		return "", err
	}
	return label, sealed.Close()
}

func (a *Archive) writeCopy(dst io.Writer, e index.Entry, object io.Reader, m archive.Markers) (label string, err error) {
	digest := xxhash.New()
	stored := io.TeeReader(object, digest)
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
