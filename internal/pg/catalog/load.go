package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// Files are those of a data directory, or of a backup of one.
type Files interface {
	// Paths are relative to the data directory, with each tablespace under pg_tblspc.
	Paths() []string
	// Read hands the content of files to take, in pieces of whole pages and in any order, but one at a time.
	Read(ctx context.Context, paths []string, take func(path string, offset int64, content []byte)) error
}

// Load reads the catalogs of a backup, in place of what was known. They are right once the WAL from the
// backup's start to its end has been replayed. Transactions that are open go on.
func (c *Cluster) Load(ctx context.Context, files Files, major int) error {
	loaded, err := load(ctx, files, major)
	if err != nil {
		return err
	}
	c.major, c.databases, c.heaps = major, loaded.databases, loaded.heaps
	maps.Copy(c.failed, loaded.failed)
	for xid, changes := range loaded.open {
		if c.open[xid] == nil {
			c.open[xid] = changes
		}
	}
	c.changes = max(c.changes, loaded.changes)
	return nil
}

// Assume reads the catalogs of a later state of the cluster. Their names serve until the WAL shows others.
func Assume(ctx context.Context, files Files, major int) (*Cluster, error) {
	c, err := load(ctx, files, major)
	if err == nil {
		clear(c.failed)
		c.Skip()
	}
	return c, err
}

// loader fills a new Cluster.
type loader struct {
	*Cluster
	files   Files
	folders map[string]xlog.Folder
	clog    map[string][]byte // segments of pg_xact
	read    map[xlog.Relation]bool
}

func load(ctx context.Context, files Files, major int) (*Cluster, error) {
	l := loader{New(), files, map[string]xlog.Folder{}, map[string][]byte{}, map[xlog.Relation]bool{}}
	l.major = major
	var mapFiles []string
	for _, p := range files.Paths() {
		if folder, ok := folderAt(path.Dir(p)); ok && path.Base(p) == "pg_filenode.map" {
			l.folders[path.Dir(p)], mapFiles = folder, append(mapFiles, p)
		}
	}
	err := files.Read(ctx, mapFiles, func(p string, _ int64, content []byte) { l.readMap(l.folders[path.Dir(p)], content) })
	// The maps lead to pg_class and pg_database, and pg_class to the others.
	for err == nil && len(l.read) < len(l.heaps) {
		err = l.readHeaps(ctx)
	}
	return l.Cluster, err
}

// folderAt reads global, base/DATABASE or pg_tblspc/TABLESPACE/VERSION/DATABASE.
func folderAt(dir string) (xlog.Folder, bool) {
	parts := strings.Split(dir, "/")
	db, err := strconv.ParseUint(parts[len(parts)-1], 10, 32)
	switch {
	case dir == "global":
		return xlog.Folder{Tablespace: globalTablespace}, true
	case len(parts) == 2 && parts[0] == "base":
		return xlog.Folder{Tablespace: defaultTablespace, Database: uint32(db)}, err == nil
	case len(parts) == 4 && parts[0] == "pg_tblspc":
		tablespace, spaceErr := strconv.ParseUint(parts[1], 10, 32)
		return xlog.Folder{Tablespace: uint32(tablespace), Database: uint32(db)}, err == nil && spaceErr == nil
	}
	return xlog.Folder{}, false
}

// heapAt returns the relation whose main fork has a path, and the first block of that file.
func (l *loader) heapAt(p string) (file xlog.Relation, firstBlock uint32, ok bool) {
	const blocksInFile = 1 << 30 / page.Size
	folder, ok := l.folders[path.Dir(p)]
	name, suffix, _ := strings.Cut(path.Base(p), ".")
	filenode, err := strconv.ParseUint(name, 10, 32)
	part, partErr := strconv.ParseUint(cmp.Or(suffix, "0"), 10, 32)
	return folder.File(uint32(filenode)), uint32(part) * blocksInFile, ok && err == nil && partErr == nil
}

// readHeaps reads the followed files that have not been read yet.
func (l *loader) readHeaps(ctx context.Context) error {
	unread := maps.Clone(l.heaps)
	maps.DeleteFunc(unread, func(file xlog.Relation, _ *heap) bool { return l.read[file] })
	paths := slices.DeleteFunc(slices.Clone(l.files.Paths()), func(p string) bool {
		file, _, ok := l.heapAt(p)
		return !ok || unread[file] == nil
	})
	err := l.files.Read(ctx, paths, func(p string, offset int64, content []byte) {
		file, block, _ := l.heapAt(p)
		for block += uint32(offset / page.Size); len(content) >= page.Size; block, content = block+1, content[page.Size:] {
			unread[file].readPage(block, content[:page.Size])
		}
	})
	if err != nil {
		return err
	}
	if err := l.readClog(ctx, unread); err != nil {
		return err
	}
	for file, h := range unread {
		l.read[file] = true
		l.takeRows(file.Folder(), h)
	}
	return nil
}

const xidsInClogFile = 4 * 32 * page.Size

func clogPath(xid uint32) string { return fmt.Sprintf("pg_xact/%04X", xid/xidsInClogFile) }

// readClog reads those files of pg_xact that tuples without hint bits need.
func (l *loader) readClog(ctx context.Context, heaps map[xlog.Relation]*heap) error {
	wanted := map[string]bool{}
	for _, h := range heaps {
		for _, t := range h.tuples() {
			t.outcomes(func(xid uint32) outcome {
				wanted[clogPath(xid)] = true
				return running
			})
		}
	}
	paths := slices.DeleteFunc(slices.Clone(l.files.Paths()), func(p string) bool { return !wanted[p] || l.clog[p] != nil })
	return l.files.Read(ctx, paths, func(p string, _ int64, content []byte) { l.clog[p] = slices.Clone(content) })
}

func (l *loader) status(xid uint32) outcome {
	const isCommitted, isAborted = 1, 2
	content, at := l.clog[clogPath(xid)], int(xid%xidsInClogFile/4)
	if at < len(content) {
		switch content[at] >> (xid % 4 * 2) & 3 {
		case isCommitted:
			return committed
		case isAborted:
			return aborted
		}
	}
	return running
}

func (h *heap) tuples() (all []*tuple) {
	for _, block := range slices.Sorted(maps.Keys(h.pages)) {
		all = append(all, h.pages[block]...)
	}
	return slices.DeleteFunc(all, func(t *tuple) bool { return t == nil })
}

// takeRows takes a heap's committed rows, and the changes of the transactions that were open.
func (l *loader) takeRows(folder xlog.Folder, h *heap) {
	var newest []*tuple // their insertions come after the changes to the rows' earlier versions
	for _, t := range h.tuples() {
		inserted, deleted := t.outcomes(l.status)
		if inserted == aborted {
			l.failed[t.xmin] = true
			continue
		}
		if t.xmax != 0 && deleted == aborted && t.infomask&(xmaxLockOnly|xmaxIsMulti) == 0 {
			l.failed[t.xmax] = true
		}
		if row := decodeRow(l.major, folder.Database, h.catalog, t.data); row != nil && inserted == committed && deleted != committed {
			l.put(row)
			l.followFileOf(folder, row)
		}
		switch {
		case inserted == running && deleted == aborted:
			newest = append(newest, t)
		case inserted == running:
			l.note(t.xmin, folder, h.catalog, t, change{})
		}
		if deleted == running {
			l.note(t.xmax, folder, h.catalog, t, change{deletes: true})
		}
	}
	for _, t := range newest {
		l.note(t.xmin, folder, h.catalog, t, change{})
	}
}
