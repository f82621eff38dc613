package wal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// This file is about archives whose markers do not say enough: those of other tools, and those that have lost them.

// ErrMarkersLost means that an archive holds files of ours, but not the markers that were written before them.
var ErrMarkersLost = errors.New("is missing, although the archive holds segments; any push makes it anew")

// Bind readies the archive for the files of a cluster. It ties the archive to that
// cluster, or makes sure that it is tied to it.
func (a *Archive) Bind(ctx context.Context, systemID uint64) (archive.Markers, error) {
	return a.core.Bind(ctx, systemID, a.survey)
}

// overview is the little that one needs to know of all the names in an archive.
type overview struct {
	anyFile, ourFiles, ourSegments, nested bool
	newest                                 []index.Entry // a few segments, newest first
	otherFolders                           []string
}

// maxSamples is how many segments are tried for what any of them would tell.
const maxSamples = 16

func (o *overview) add(e index.Entry) {
	ours := e.Codec == archive.Cinch
	o.anyFile, o.ourFiles, o.nested = true, o.ourFiles || ours, o.nested || ours && e.IsNested()
	if !e.Name.HoldsWAL() {
		return
	}
	o.ourSegments = o.ourSegments || ours
	// The newest, because the oldest may be in cold storage.
	at, _ := slices.BinarySearchFunc(o.newest, e, func(a, b index.Entry) int { return strings.Compare(b.Name.Text, a.Name.Text) })
	if at < maxSamples {
		o.newest = slices.Insert(o.newest[:min(len(o.newest), maxSamples-1)], at, e)
	}
}

func (a *Archive) overview(ctx context.Context) (o overview, _ error) {
	for object, err := range a.index.Objects(ctx) {
		if err != nil {
			return o, err
		}
		if e, ok := index.Parse(object.Name); ok {
			o.add(e)
		} else if p, ok := index.ParsePack(object.Name); ok {
			o.add(p.Entry(p.First)) // which is the quickest to read
		} else if object.Folder {
			o.otherFolders = append(o.otherFolders, object.Name)
		}
	}
	return o, nil
}

// survey is an archive.Survey. Files that are there already may have readers of the first release, so they keep its layout.
func (a *Archive) survey(ctx context.Context) (m archive.Markers, _ error) {
	o, err := a.overview(ctx)
	switch {
	case err != nil:
		return m, err
	case o.nested || slices.Contains(o.otherFolders, archive.BackupFolder):
		m.Layout = archive.NestedLayout
	case o.anyFile:
		m.Layout = archive.FlatLayout
	}
	m.Sealed = len(o.newest) > 0 && o.newest[0].Sealed && o.newest[0].Codec == archive.Cinch
	head, err := a.firstHeader(ctx, o.newest)
	m.Bound, m.Owner = head.IsLong(), head.SystemID
	return m, err
}

// firstHeader returns the first page's header of the first sample that gives one. It is zero if none does.
func (a *Archive) firstHeader(ctx context.Context, samples []index.Entry) (xlog.PageHeader, error) {
	for _, e := range samples {
		head, err := a.readHeader(ctx, e)
		if !errors.Is(err, archive.ErrUnusable) && !errors.Is(err, errMoved) && !errors.Is(err, storage.ErrCold) {
			return head, err
		}
	}
	return xlog.PageHeader{}, nil
}

// requireArchive fails unless the store is an archive in good order: one of ours with its
// markers, or one that another tool has filled with segments. Such a one is held to its newest segment.
func (a *Archive) requireArchive(ctx context.Context) (archive.Markers, error) {
	m, err := a.core.ReadMarkers(ctx)
	if err != nil || m.Complete() {
		return m, err
	}
	o, err := a.overview(ctx)
	if err != nil {
		return m, err
	}
	// The first push may have come in the meantime.
	if m, err = a.core.ReadMarkers(ctx); err != nil || m.Complete() {
		return m, err
	}
	if !m.Bound {
		head, err := a.firstHeader(ctx, o.newest)
		if err != nil {
			return m, err
		}
		m.Owner = head.SystemID
		if m.Bound = head.IsLong(); m.Layout != 0 && o.ourSegments {
			return m, fmt.Errorf("%s %w", a.core.Store.Path(archive.ClusterMarker), ErrMarkersLost)
		}
	}
	switch {
	case m.Layout != 0:
		return m, nil
	case o.ourSegments:
		return m, fmt.Errorf("%s %w", a.core.Store.Path(archive.LayoutMarker), ErrMarkersLost)
	case len(o.newest) > 0 && !o.ourFiles:
		return m, nil
	}
	if below := a.index.WALBelow(ctx, o.otherFolders); len(below) > 0 {
		return m, fmt.Errorf("%s is not an archive, but there is WAL below it; name that folder: %s", a.core.Store.Path(""), a.paths(below))
	}
	return m, a.core.NotAnArchive()
}

func (a *Archive) paths(objects []string) string {
	paths := make([]string, len(objects))
	for i, object := range objects {
		paths[i] = a.core.Store.Path(object)
	}
	return strings.Join(paths, " or ")
}
