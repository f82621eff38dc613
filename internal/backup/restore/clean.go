package restore

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// cleaner removes what a directory holds and the backup does not.
type cleaner struct {
	*Plan
	tree   *tree
	wanted map[string]*manifest.File
	// keptWAL are the segments in pg_wal that the recovery can use and the archive lacks.
	keptWAL map[string]bool
}

// clean leaves only files that the backup has, none longer than it is there.
func (p *Plan) clean(ctx context.Context, t *tree, files []*manifest.File) (err error) {
	c := cleaner{Plan: p, tree: t, wanted: make(map[string]*manifest.File, len(files))}
	for _, f := range files {
		c.wanted[f.Path] = f
	}
	if c.keptWAL, err = p.unarchivedWAL(ctx); err != nil {
		return err
	}
	if err := c.cleanFolder("."); err != nil {
		return err
	}
	// Beside this major's folder, a tablespace may hold that of another.
	for _, f := range files {
		if _, isTablespace := t.linked[path.Dir(f.Path)]; isTablespace && f.Kind == manifest.Folder && path.Dir(f.Path) != "pg_wal" {
			if err := c.cleanFolder(f.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (c cleaner) cleanFolder(folder string) error {
	dir, err := c.tree.open(folder, os.O_RDONLY)
	if err != nil {
		return err
	}
	entries, err := dir.Readdir(-1)
	_ = dir.Close() // it was only read
	for _, entry := range entries {
		if err == nil {
			err = c.cleanEntry(path.Join(folder, entry.Name()), entry)
		}
	}
	return err
}

func (c cleaner) cleanEntry(name string, info fs.FileInfo) error {
	f := c.wanted[name]
	stat, _ := info.Sys().(*syscall.Stat_t)
	root, local := c.tree.locate(name)
	switch {
	case name == markerFile, info.Name() == lostAndFound, c.keptWAL[name], c.holdsTablespace(name):
		return nil
	case name == "pg_wal" && c.tree.linked[name] != nil, info.IsDir() && (name == "pg_wal" || name == "pg_wal/archive_status"):
		return c.cleanFolder(name)
	case c.tree.linked[name] != nil: // the link is made anew
		return c.tree.root.RemoveAll(name)
	case f != nil && f.Kind == manifest.Folder && info.IsDir():
		return c.cleanFolder(name)
	// A file with a second name, as after cp -l or pg_upgrade --link, is someone else's too.
	case f == nil || f.Kind != manifest.Regular || !info.Mode().IsRegular() || stat.Nlink > 1:
		return root.RemoveAll(local)
	case info.Size() <= f.Size:
		return nil
	}
	file, err := c.tree.open(name, os.O_WRONLY)
	if err != nil {
		return err
	}
	return cmp.Or(file.Truncate(f.Size), file.Close())
}

// holdsTablespace reports whether a folder in the destination is a tablespace, or lies above one and is not in the backup.
func (c cleaner) holdsTablespace(name string) bool {
	folder := filepath.Join(c.Dir, name)
	for _, root := range c.tree.linked {
		if root.Name() == folder || c.wanted[name] == nil && isInside(root.Name(), folder) {
			return true
		}
	}
	return false
}

// unarchivedWAL returns the paths of the destination's segments that may hold the only copy of commits, and of their marks.
// A server that has crashed leaves such segments, and the recovery replays them after the archive's.
func (p *Plan) unarchivedWAL(ctx context.Context) (map[string]bool, error) {
	kept := map[string]bool{}
	files, _ := os.ReadDir(p.Dir + "/pg_wal") // an interrupted restore may have made none
	for _, file := range files {
		name, err := walfile.Parse(file.Name())
		if err != nil || name.Kind != walfile.Segment || !p.isOnPath(name) {
			continue
		}
		if has, err := p.wal.Has(ctx, name); err != nil {
			return nil, err
		} else if !has {
			kept["pg_wal/"+name.Text], kept["pg_wal/archive_status/"+name.Text+".ready"] = true, true
		}
	}
	if len(kept) > 0 {
		p.warn("pg_wal keeps %d segments that the archive lacks; a recovery that gets to them replays them too", len(kept)/2)
	}
	return kept, nil
}

// isOnPath reports whether a file in the destination's pg_wal holds WAL that the recovery would ask for.
func (p *Plan) isOnPath(name walfile.Name) bool {
	size := p.Backup.SegmentSize
	if name.Start(size) < p.Backup.Start.SegmentStart(size) || p.ancestry.SegmentAt(name.Start(size), size) != name {
		return false
	}
	// A trial has a timeline of its own, whose number the real one may have taken since.
	if i := p.ancestry.Index(name.Timeline); i > 0 {
		text, err := os.ReadFile(p.Dir + "/pg_wal/" + walfile.HistoryOf(name.Timeline).Text)
		if own, _ := walfile.ParseHistory(name.Timeline, string(text)); err == nil && (len(own) != i+1 || !slices.Equal(own[:i], p.ancestry[:i])) {
			return false
		}
	}
	file, err := os.Open(p.Dir + "/pg_wal/" + name.Text)
	if err != nil {
		return false
	}
	defer file.Close()
	first, _ := io.ReadAll(io.LimitReader(file, xlog.LongHeaderSize))
	head, _ := xlog.ParsePageHeader(first)
	return head.SystemID == p.Backup.SystemID && walfile.LSN(head.LSN) == name.Start(size) // or it only waits to be reused
}
