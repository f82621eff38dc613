// Package cache is a private folder on this machine, through which one call of the program
// helps the next. What it holds saves time, and can be lost or deleted at any moment.
package cache

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

const (
	// Life is how long the cache may speak for the archive.
	Life       = 10 * time.Minute
	filePrefix = "pgcinch-cached-"
)

// ErrUnfit means that a folder cannot serve as the cache.
var ErrUnfit = errors.New("cannot be the cache")

// Place says where the cache of one archive is.
type Place struct {
	Disk *durable.Disk
	// Dir is empty for the default.
	Dir string
	// Archive is the identity of the store.
	Archive string
}

// Cache is the files of the folder whose names begin with a prefix.
type Cache struct {
	disk   *durable.Disk
	dir    string
	prefix string
}

func (p Place) dir() string {
	return cmp.Or(p.Dir, filepath.Join(os.TempDir(), "pgcinch-"+strconv.Itoa(os.Geteuid())))
}

// Find returns the cache if its folder exists, and nobody else can have written there.
func (p Place) Find() (Cache, error) {
	dir, stat := p.dir(), os.Stat
	if p.Dir == "" {
		stat = os.Lstat // anyone can make a link in /tmp
	}
	info, err := stat(dir)
	if err != nil {
		return Cache{}, err
	}
	if owner, _ := info.Sys().(*syscall.Stat_t); !info.IsDir() || int(owner.Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return Cache{}, fmt.Errorf("%s %w: it is not a folder that only this user can write", dir, ErrUnfit)
	}
	return Cache{p.Disk, dir, fmt.Sprintf("%s%016x-", filePrefix, xxhash.Sum64String(p.Archive))}, nil
}

// Open makes the folder if need be. It must lie outside the data directory
// around walDir, or it would end up in base backups and confuse pg_rewind.
func (p Place) Open(walDir string) (Cache, error) {
	dir := p.dir()
	if dataDir, ok := datadir.Above(walDir); ok && walDir != "" {
		parent, err := durable.RealPath(durable.Parent(strings.TrimRight(dir, "/")))
		realWAL, _ := durable.RealPath(walDir)
		if err == nil && (strings.HasPrefix(parent+"/", string(dataDir)+"/") || strings.HasPrefix(parent+"/", realWAL+"/")) {
			return Cache{}, fmt.Errorf("%s %w: it is inside the data directory", dir, ErrUnfit)
		}
	}
	if err := p.Disk.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return Cache{}, fmt.Errorf("%s %w: %w", dir, ErrUnfit, err)
	}
	return p.Find()
}

// Path returns where a file of the cache is.
func (c Cache) Path(name string) string { return filepath.Join(c.dir, c.prefix+name) }

func isFresh(info fs.FileInfo) bool { return time.Since(info.ModTime()).Abs() < Life }

// Has reports whether a file is there and has not expired.
func (c Cache) Has(name string) bool {
	info, err := os.Lstat(c.Path(name))
	return err == nil && isFresh(info)
}

// Share returns the part of c whose names begin with prefix.
func (c Cache) Share(prefix string) Cache { return Cache{c.disk, c.dir, c.prefix + prefix} }

// Put writes a file whole or not at all, under the name that write returns. What a
// killed process leaves of it goes when c is emptied.
func (c Cache) Put(write func(io.Writer) (name string, err error)) error {
	draft, err := c.disk.NewDraft(c.dir, c.prefix+"draft-", 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	name, err := write(draft)
	if err != nil {
		return err
	}
	return draft.PublishUnsynced(c.Path(name), durable.Replace)
}

// Touch makes an empty file.
func (c Cache) Touch(name string) error {
	return c.Put(func(io.Writer) (string, error) { return name, nil })
}

// Remove removes a file if it can.
func (c Cache) Remove(name string) { _ = c.disk.Remove(c.Path(name)) } // or else it expires

// Names lists the files.
func (c Cache) Names() (names []string) {
	files, _ := os.ReadDir(c.dir) // what cannot be read is not cached
	for _, file := range files {
		if name, ok := strings.CutPrefix(file.Name(), c.prefix); ok {
			names = append(names, name)
		}
	}
	return names
}

// Sweep removes what has expired, whichever archive it is of.
func (c Cache) Sweep() {
	all := Cache{c.disk, c.dir, filePrefix}
	for _, name := range all.Names() {
		if !all.Has(name) {
			all.Remove(name)
		}
	}
}

// Empty removes c's own files, and sweeps.
func (c Cache) Empty() {
	for _, name := range c.Names() {
		c.Remove(name)
	}
	c.Sweep()
}

// FreeBytes returns the room on the cache's file system, or 0 if that is unknown.
func (c Cache) FreeBytes() int64 {
	var stat syscall.Statfs_t
	_ = syscall.Statfs(c.dir, &stat)
	return int64(min(stat.Bavail, 1<<32)) * int64(stat.Bsize) //nolint:unconvert // the types differ between systems
}

// Rename gives a file another name.
func (c Cache) Rename(from, to string) error { return c.disk.Rename(c.Path(from), c.Path(to)) }

// lasting returns the share that never expires.
func (c Cache) lasting() Cache {
	return Cache{c.disk, c.dir, "pgcinch-kept-" + strings.TrimPrefix(c.prefix, filePrefix)}
}

// Remember keeps a few bytes for later runs, if it can.
func (p Place) Remember(name string, content []byte) {
	if c, err := p.Open(""); err == nil {
		_ = c.lasting().Put(func(dst io.Writer) (string, error) {
			_, err := dst.Write(content)
			return name, err
		})
	}
}

// Recall returns what Remember was given, or nothing.
func (p Place) Recall(name string) []byte {
	c, err := p.Find()
	if err != nil {
		return nil
	}
	content, _ := os.ReadFile(c.lasting().Path(name)) // what cannot be read is not cached
	return content
}
