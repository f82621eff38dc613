package analyze

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// segment is a file that may hold WAL.
type segment struct {
	path string // for messages
	get  func() (io.ReadCloser, error)
	// name has no Text if the file is not named as a segment. Its Kind is Partial for an unfinished one.
	name walfile.Name
	// From a header: its own, or that of the last segment of its folder and timeline.
	cluster uint64
	size    int64
}

// find lists the segments that count, in the order in which they were written.
func (a *analysis) find(ctx context.Context, paths []string) (all []segment, _ error) {
	for _, path := range paths {
		listed, err := a.list(ctx, path)
		if err == nil {
			listed, err = a.identify(listed)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, listed...)
	}
	// A new timeline starts with a copy of the old one's last segment.
	slices.SortStableFunc(all, func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.name.Place, b.name.Place),
			cmp.Compare(b.name.Timeline, a.name.Timeline), cmp.Compare(a.name.Kind, b.name.Kind))
	})
	count := len(all)
	all = slices.CompactFunc(all, func(a, b segment) bool { return a.cluster == b.cluster && a.name.Place == b.name.Place })
	a.ignored += count - len(all)
	return all, nil
}

func (a *analysis) list(ctx context.Context, path string) (listed []segment, _ error) {
	info, err := os.Stat(path)
	switch {
	case err != nil && !strings.Contains(path, "://"):
		return nil, err
	case err != nil: // a URL
	case info.Mode().IsRegular():
		name, known := nameOf(filepath.Base(path))
		if known && !name.HoldsWAL() {
			return nil, nil
		}
		return []segment{{path: path, name: name, get: func() (io.ReadCloser, error) { return os.Open(path) }}}, nil
	case !info.IsDir():
		return nil, fmt.Errorf("%s is neither a file nor a folder", path)
	default:
		if info, err := os.Stat(path + "/pg_wal"); err == nil && info.IsDir() {
			path += "/pg_wal"
		}
	}

	folder, err := location.Open(ctx, path, a.config.Storage)
	if err != nil {
		return nil, err
	}
	for object, err := range (index.Index{Store: folder}).Objects(ctx) {
		if err != nil {
			return nil, err
		}
		if name, known := nameOf(filepath.Base(object.Name)); known && name.HoldsWAL() {
			get := func() (io.ReadCloser, error) { return folder.Get(ctx, object.Name) }
			listed = append(listed, segment{path: folder.Path(object.Name), name: name, get: get})
		}
	}
	if len(listed) == 0 {
		a.warn("%s holds no file that is named as a segment", path)
	}
	return listed, nil
}

// nameOf returns the name of the WAL file that a file holds in some stored form.
func nameOf(file string) (walfile.Name, bool) {
	name, rest, known := walfile.Cut(strings.ToLower(file))
	switch {
	case !known || rest != "" && rest[0] != '.' && rest[0] != '-':
		return walfile.Name{}, false
	case strings.Contains(rest, ".backup") || rest == ".done" || rest == ".ready":
		name.Kind = walfile.Backup // which holds no WAL
	case strings.Contains(rest, ".partial"):
		name.Kind = walfile.Partial
	}
	return name, true
}

// identify drops the files that a server keeps ready for later, which end each
// timeline, and learns the cluster and the segment size from the last one in use.
func (a *analysis) identify(listed []segment) (kept []segment, _ error) {
	slices.SortFunc(listed, func(a, b segment) int { return cmp.Compare(b.name.Text, a.name.Text) })
	for _, s := range listed {
		if n := len(kept); n > 0 && kept[n-1].name.Timeline == s.name.Timeline {
			s.cluster, s.size = kept[n-1].cluster, kept[n-1].size
			kept = append(kept, s)
			continue
		}
		file, err := a.open(s)
		if err != nil {
			return nil, err
		} else if file == nil {
			a.ignored++
			continue
		}
		_ = file.Close() // it was only read
		if s.cluster, s.size = file.head.SystemID, int64(file.head.SegmentSize); s.name.Text == "" {
			s.name = walfile.SegmentAt(file.head.Timeline, walfile.LSN(file.head.LSN), s.size)
		}
		kept = append(kept, s)
	}
	return kept, nil
}

// open returns a segment's content, or nil if it has no WAL that belongs to its name.
func (a *analysis) open(s segment) (*segmentFile, error) {
	stored, err := s.get()
	switch {
	case errors.Is(err, storage.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		a.warn("%s went away before it was read", s.path)
		return nil, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; run pgcinch as the user who owns the WAL", err)
	case err != nil:
		return nil, err
	}
	file, err := decode(stored, a.config.Keys)
	switch h := file.head; {
	case seal.IsKeyError(err):
		_ = file.Close()
		return nil, fmt.Errorf("%s: %w", s.path, err)
	case err != nil:
		a.warn("%s is left out: %v", s.path, err)
	case h == xlog.PageHeader{}: // unwritten
	case !h.StartsSegment():
		a.warn("%s is left out: it is not a WAL segment", s.path)
	case h.PageSize != xlog.PageSize:
		a.warn("%s is left out: its pages have %d bytes, and only %d can be analyzed", s.path, h.PageSize, xlog.PageSize)
	case s.name.Text == "" || s.name.Start(int64(h.SegmentSize)) == walfile.LSN(h.LSN): // else it is recycled
		return file, nil
	}
	_ = file.Close()
	return nil, nil
}
