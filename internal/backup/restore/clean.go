package restore

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// cleaner removes what a directory holds and the backup does not.
type cleaner struct {
	*Plan
	tree   *tree
	wanted map[string]*manifest.File
}

// clean leaves only files that the backup has, none longer than it is there.
func (p *Plan) clean(t *tree, files []*manifest.File) error {
	c := cleaner{Plan: p, tree: t, wanted: make(map[string]*manifest.File, len(files))}
	for _, f := range files {
		c.wanted[f.Path] = f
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
	return p.clearReplayedTablespaces()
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

// clearReplayedTablespaces removes the files that the destination had in tablespaces which the recovery
// will create. The server would use them as they are, with the rows that came after the target.
func (p *Plan) clearReplayedTablespaces() error {
	for _, place := range p.replayedPlaces {
		if slices.Contains(slices.Collect(maps.Values(p.Tablespaces)), place) { // it is dropped first
			continue
		}
		names, err := p.versionFolders(place)
		for _, name := range names {
			err = cmp.Or(err, os.RemoveAll(filepath.Join(place, name)))
		}
		if err != nil {
			return err
		}
		if len(names) > 0 {
			if err := (durable.OS{}).Sync(place); err != nil {
				return err
			}
		}
	}
	return nil
}
