// Package faultfs is the real file system for tests, with calls that can be
// made to fail and an account of what a power cut would lose.
package faultfs

import (
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// Op names a method of durable.FS or durable.File.
type Op string

// The calls that can fail.
const (
	Create          Op = "create"
	Write           Op = "write"
	SyncFile        Op = "sync file"
	Close           Op = "close"
	Mkdir           Op = "mkdir"
	Rename          Op = "rename"
	RenameNoReplace Op = "rename without replacing"
	Link            Op = "link"
	Remove          Op = "remove"
	SyncPath        Op = "sync path"
)

// FS implements durable.FS.
type FS struct {
	// Fault, if set, is asked before each call; its error takes the call's place.
	// For a rename or a link, path is the new name.
	Fault func(op Op, path string) error

	mu    sync.Mutex
	files map[string]*state // by path; guarded by mu, as are the states
	os    durable.OS
}

type state struct {
	dataSynced, nameSynced bool
	namedUnsynced          bool // it got its name while its content could still be lost
}

// SurvivesPowerCut reports whether path was written through f in such a way
// that no power cut could show it incomplete, and none can now remove it.
func (f *FS) SurvivesPowerCut(path string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.files[filepath.Clean(path)]
	return s != nil && s.dataSynced && s.nameSynced && !s.namedUnsynced
}

// do makes one call unless it is to fail, and then records its effect.
func (f *FS) do(op Op, path string, call func() error, record func()) error {
	if f.Fault != nil {
		if err := f.Fault(op, path); err != nil {
			return err
		}
	}
	if err := call(); err != nil || record == nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.files == nil {
		f.files = map[string]*state{}
	}
	record()
	return nil
}

func (f *FS) name(op Op, from, to string, call func(from, to string) error) error {
	return f.do(op, to, func() error { return call(from, to) }, func() {
		old := f.files[filepath.Clean(from)] // nil if another FS wrote it
		synced := old != nil && old.dataSynced
		f.files[filepath.Clean(to)] = &state{dataSynced: synced, namedUnsynced: !synced}
	})
}

// Create implements durable.FS.
func (f *FS) Create(path string, perm fs.FileMode) (durable.File, error) {
	created := &file{fs: f, path: path, state: &state{}}
	return created, f.do(Create, path, func() (err error) {
		created.real, err = f.os.Create(path, perm)
		return err
	}, func() { f.files[filepath.Clean(path)] = created.state })
}

// Mkdir implements durable.FS.
func (f *FS) Mkdir(path string, perm fs.FileMode) error {
	return f.do(Mkdir, path, func() error { return f.os.Mkdir(path, perm) }, nil)
}

// Rename implements durable.FS.
func (f *FS) Rename(from, to string) error { return f.name(Rename, from, to, f.os.Rename) }

// RenameNoReplace implements durable.FS.
func (f *FS) RenameNoReplace(from, to string) error {
	return f.name(RenameNoReplace, from, to, f.os.RenameNoReplace)
}

// Link implements durable.FS.
func (f *FS) Link(from, to string) error { return f.name(Link, from, to, f.os.Link) }

// Remove implements durable.FS.
func (f *FS) Remove(path string) error {
	return f.do(Remove, path, func() error { return f.os.Remove(path) }, func() { delete(f.files, filepath.Clean(path)) })
}

// Sync implements durable.FS.
func (f *FS) Sync(path string) error {
	path = filepath.Clean(path)
	return f.do(SyncPath, path, func() error { return f.os.Sync(path) }, func() {
		for known, s := range f.files {
			s.dataSynced = s.dataSynced || known == path
			s.nameSynced = s.nameSynced || filepath.Dir(known) == path
		}
	})
}

type file struct {
	fs    *FS
	path  string
	real  durable.File
	state *state
}

func (f *file) Write(p []byte) (n int, err error) {
	err = f.fs.do(Write, f.path, func() (err error) {
		n, err = f.real.Write(p)
		return err
	}, func() { f.state.dataSynced = false })
	return n, err
}

func (f *file) Sync() error {
	return f.fs.do(SyncFile, f.path, f.real.Sync, func() { f.state.dataSynced = true })
}

// Close frees the descriptor even when it fails, as close(2) does.
func (f *file) Close() error {
	err := f.real.Close()
	return f.fs.do(Close, f.path, func() error { return err }, nil)
}
