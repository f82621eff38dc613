package analyze

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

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
		name, known := heldBy(path)
		if known && !name.HoldsWAL() {
			return nil, nil
		}
		a.addDataDir(filepath.Dir(path))
		return []segment{{path: path, name: name, get: func() (io.ReadCloser, error) { return os.Open(path) }}}, nil
	case !info.IsDir():
		return nil, fmt.Errorf("%s is neither a file nor a folder", path)
	default:
		if info, err := os.Stat(path + "/pg_wal"); err == nil && info.IsDir() {
			path += "/pg_wal"
		}
		a.addDataDir(path)
	}
	return a.listFolder(ctx, path)
}

// listFolder also looks below the folder if it has no segments, as the top of another tool's repository has none.
func (a *analysis) listFolder(ctx context.Context, path string) (listed []segment, _ error) {
	store, err := location.Open(ctx, path, a.config.Storage)
	if err != nil {
		return nil, err
	}
	a.stores = append(a.stores, store)
	tree, core := index.Index{Store: store}, archive.New(store, archive.Config{Keys: a.config.Keys})
	var folders []string
	for object, err := range tree.Objects(ctx) {
		if err != nil {
			return nil, err
		}
		if object.Folder {
			folders = append(folders, object.Name)
		} else if p, ok := index.ParsePack(object.Name); ok {
			for e := range p.Entries() {
				get := func() (io.ReadCloser, error) { return a.packed.Open(ctx, core, e) }
				listed = append(listed, segment{path: e.Name.Text + " in " + store.Path(e.Object), name: e.Name, get: get})
			}
		} else if name, ok := heldBy(object.Name); ok && name.HoldsWAL() {
			get := func() (io.ReadCloser, error) { return store.Get(ctx, object.Name) }
			listed = append(listed, segment{path: store.Path(object.Name), name: name, get: get})
		}
	}
	if len(listed) > 0 {
		if slices.ContainsFunc(folders, func(name string) bool { return strings.TrimSuffix(name, "/") == archive.BackupFolder }) {
			a.addBackups(ctx, store)
		}
		return listed, nil
	}
	below := tree.WALBelow(ctx, folders)
	for i, folder := range below {
		below[i] = strings.TrimSuffix(cmp.Or(store.Capabilities().LocalDir, path), "/") + "/" + folder
	}
	switch len(below) {
	case 0:
		a.warn("%s holds no file that is named as a segment", path)
	case 1:
		a.warn("%s holds no segment itself, so %s was read", path, below[0])
		return a.listFolder(ctx, below[0])
	default:
		a.warn("%s holds no segment itself, and several folders below it do; name %s", path, strings.Join(below, " or "))
	}
	return nil, nil
}

// addBackups makes an archive's backups a source of names, and a part of its size.
func (a *analysis) addBackups(ctx context.Context, store storage.Store) {
	if a.config.Backups == nil || a.backups != nil {
		return
	}
	backups, bytes, err := a.config.Backups(ctx, archive.New(store, archive.Config{Keys: a.config.Keys, Threads: 1}))
	if err != nil {
		a.warn("the backups in %s are left out: %v", store.Path(""), err)
		return
	}
	for _, b := range backups {
		a.names.sources = append(a.names.sources, nameSource{"the backup " + b.Name, b.SystemID, b.Open})
	}
	if len(backups) > 0 {
		a.backups = &Backups{Count: len(backups), Bytes: bytes}
	}
}

// heldBy returns the WAL file that a file holds, going by its name. Unlike an archive,
// we take any suffix, and pg_receivewal's NAME.gz.partial.
func heldBy(file string) (walfile.Name, bool) {
	stem, isPartial := strings.CutSuffix(strings.ToLower(file), ".partial")
	name, ok := index.Resembles(stem)
	if isPartial && name.Kind == walfile.Segment {
		name.Kind = walfile.Partial
	}
	if !ok {
		return walfile.Name{}, false
	}
	return name, true
}

// identify goes back from the end of each timeline, past the files that a server keeps ready for later.
// The first that is in use tells the cluster and the segment size of the earlier ones.
func (a *analysis) identify(listed []segment) (kept []segment, _ error) {
	slices.SortFunc(listed, func(a, b segment) int { return cmp.Compare(b.name.Text, a.name.Text) })
	for _, s := range listed {
		if n := len(kept); n > 0 && kept[n-1].name.Timeline == s.name.Timeline {
			s.cluster, s.size = kept[n-1].cluster, kept[n-1].size
			kept = append(kept, s)
			continue
		}
		var head xlog.PageHeader
		if _, err := a.decode(s, func(h xlog.PageHeader) io.Writer { head = h; return nil }); err != nil {
			return nil, err
		}
		if !head.StartsSegment() {
			a.ignored++
			continue
		}
		if s.cluster, s.size = head.SystemID, int64(head.SegmentSize); s.name.Text == "" {
			s.name = walfile.SegmentAt(head.Timeline, walfile.LSN(head.LSN), s.size)
		}
		kept = append(kept, s)
	}
	return kept, nil
}
