package archive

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

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

const (
	// cacheLife is how long the cache may speak for the archive.
	cacheLife   = 10 * time.Minute
	cachePrefix = "pgcinch-cached-"
)

// cache is a share of a private folder on this machine. What it
// holds saves time, and can be lost or deleted at any moment.
type cache struct {
	disk   *durable.Disk
	dir    string
	prefix string // of its files
}

func (a *Archive) cacheDir() string {
	return cmp.Or(a.config.CacheDir, filepath.Join(os.TempDir(), "pgcinch-"+strconv.Itoa(os.Geteuid())))
}

// findCache returns the cache if its folder exists, and nobody else can have written there.
func (a *Archive) findCache() (cache, error) {
	dir, stat := a.cacheDir(), os.Stat
	if a.config.CacheDir == "" {
		stat = os.Lstat // anyone can make a link in /tmp
	}
	info, err := stat(dir)
	if err != nil {
		return cache{}, err
	}
	if owner, _ := info.Sys().(*syscall.Stat_t); !info.IsDir() || int(owner.Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return cache{}, fmt.Errorf("the cache %s is not a folder that only this user can write; name another with --cache-dir", dir)
	}
	return cache{a.config.Disk, dir, fmt.Sprintf("%s%016x-", cachePrefix, xxhash.Sum64String(a.store.Identity()))}, nil
}

// openCache makes the folder if need be. It must lie outside the data directory
// around walDir, or it would end up in base backups and confuse pg_rewind.
func (a *Archive) openCache(walDir string) (cache, error) {
	dir := a.cacheDir()
	if dataDir, ok := dataDirOf(walDir); ok {
		parent, err := durable.RealPath(durable.Parent(strings.TrimRight(dir, "/")))
		realWAL, _ := durable.RealPath(walDir)
		if err == nil && (strings.HasPrefix(parent+"/", dataDir+"/") || strings.HasPrefix(parent+"/", realWAL+"/")) {
			return cache{}, fmt.Errorf("the cache %s is inside the data directory; name another with --cache-dir", dir)
		}
	}
	if err := a.config.Disk.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return cache{}, fmt.Errorf("%w; name another cache with --cache-dir", err)
	}
	return a.findCache()
}

// dataDirOf returns the data directory whose pg_wal is walDir, if it is one.
func dataDirOf(walDir string) (string, bool) {
	dataDir, err := durable.RealPath(filepath.Dir(filepath.Clean(walDir))) // pg_wal itself may be a link
	return dataDir, err == nil && exists(filepath.Join(dataDir, "PG_VERSION"))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (c cache) path(name string) string { return filepath.Join(c.dir, c.prefix+name) }

func isFresh(info fs.FileInfo) bool { return time.Since(info.ModTime()).Abs() < cacheLife }

func (c cache) has(name string) bool {
	info, err := os.Lstat(c.path(name))
	return err == nil && isFresh(info)
}

// share returns the part of c whose names begin with prefix.
func (c cache) share(prefix string) cache { return cache{c.disk, c.dir, c.prefix + prefix} }

// put writes a file whole or not at all, under the name that write returns. What a
// killed process leaves of it goes when c is emptied.
func (c cache) put(write func(io.Writer) (name string, err error)) error {
	draft, err := c.disk.NewDraft(c.dir, c.prefix+"draft-", 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	name, err := write(draft)
	if err != nil {
		return err
	}
	return draft.PublishUnsynced(c.path(name), durable.Replace)
}

// touch makes an empty file.
func (c cache) touch(name string) error {
	return c.put(func(io.Writer) (string, error) { return name, nil })
}

func (c cache) remove(name string) { _ = c.disk.Remove(c.path(name)) } // or else it expires

func (c cache) names() (names []string) {
	files, _ := os.ReadDir(c.dir) // what cannot be read is not cached
	for _, file := range files {
		if name, ok := strings.CutPrefix(file.Name(), c.prefix); ok {
			names = append(names, name)
		}
	}
	return names
}

// sweep removes what has expired, whichever archive it is of.
func (c cache) sweep() {
	all := cache{c.disk, c.dir, cachePrefix}
	for _, name := range all.names() {
		if !all.has(name) {
			all.remove(name)
		}
	}
}

// empty removes c's own files, and sweeps.
func (c cache) empty() {
	for _, name := range c.names() {
		c.remove(name)
	}
	c.sweep()
}

// freeBytes returns the room on the cache's file system, or 0 if that is unknown.
func (c cache) freeBytes() int64 {
	var stat syscall.Statfs_t
	_ = syscall.Statfs(c.dir, &stat)
	return int64(min(stat.Bavail, 1<<32)) * int64(stat.Bsize) //nolint:unconvert // the types differ between systems
}
