// Package durable writes files that appear whole or not at all.
//
// A file is written as a draft under a temporary name, and then published:
// flushed, renamed, and its folder flushed, in that order.
package durable

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Disk makes drafts, and remembers the unfinished ones so that a signal handler
// can remove them. It is safe for concurrent use.
type Disk struct {
	FS

	mu     sync.Mutex
	drafts map[string]struct{} // paths; guarded by mu
}

// NewDisk returns a Disk that works through fsys.
func NewDisk(fsys FS) *Disk {
	return &Disk{FS: fsys, drafts: map[string]struct{}{}}
}

// NewDraft starts a file in dir whose temporary name begins with prefix.
// The caller defers Discard.
func (d *Disk) NewDraft(dir, prefix string, perm fs.FileMode) (*Draft, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Not filepath.Join: cleaning "link/.." would name another folder.
	path := dir + string(filepath.Separator) + prefix + strconv.FormatUint(rand.Uint64(), 36)
	file, err := d.Create(path, perm)
	if err != nil {
		return nil, err
	}
	d.drafts[path] = struct{}{}
	return &Draft{disk: d, file: file, path: path}, nil
}

// Abandon removes every unfinished draft, for a process that is about to die.
// NewDraft and Discard block from then on, so that the interrupted work can
// neither start another file nor end the process with a status of its own.
func (d *Disk) Abandon() {
	d.mu.Lock()
	for path := range d.drafts {
		_ = d.Remove(path) // nothing more can be done
	}
}

// staleAge is how long a draft must lie unchanged to count as a killed process's.
const staleAge = time.Hour

// RemoveStaleDrafts clears away what killed processes left in dir. Should it
// hit the draft of a live process, that one fails when it publishes, so use it
// only for work that can be tried again. Failures are left for the next call.
func (d *Disk) RemoveStaleDrafts(dir, prefix string) { d.RemoveDrafts(dir, prefix, staleAge) }

// RemoveDrafts is RemoveStaleDrafts for those that have lain unchanged for some other time.
func (d *Disk) RemoveDrafts(dir, prefix string, age time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) >= age {
			_ = d.Remove(dir + string(filepath.Separator) + entry.Name())
		}
	}
}

// Parent returns the folder that holds path. Unlike filepath.Dir it leaves ".."
// for the kernel to resolve.
func Parent(path string) string {
	switch dir, _ := filepath.Split(path); dir {
	case "":
		return "."
	case "/":
		return dir
	default:
		return dir[:len(dir)-1]
	}
}

// RealPath returns the absolute path, free of links, of a file that exists.
func RealPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		// Not filepath.Abs, which would clean "link/.." away.
		working, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = working + string(filepath.Separator) + path
	}
	return filepath.EvalSymlinks(path)
}
