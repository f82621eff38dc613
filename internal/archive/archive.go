// Package archive is what the WAL and the backups of one archive share: the markers
// that tie a store to a cluster, the keys, and files that are checked on their way in and out.
//
// docs/formats/archive.md describes the layout.
package archive

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/walcodec"
)

// The default and the limit of Config.Parallel.
const (
	DefaultParallel = 8
	MaxParallel     = 64
)

// Config is what an Archive works with. All but Log may be left out.
type Config struct {
	Log   *slog.Logger
	Keys  seal.Keys
	Level walcodec.Level
	// Threads is how many cores to use; 0 for as many as fit the default bound on memory.
	Threads int
	// Parallel is how many files are in work at once.
	Parallel int
	// BeforeCoding runs once, before the first file is coded.
	BeforeCoding func()
}

// Archive is one cluster's share of a store. Any number of processes and goroutines may use it at once.
type Archive struct {
	Config
	Store storage.Store

	coders      chan *stream.Coder // idle
	reuseCoders bool               // keeps buffers between files; worthwhile only for several files
	takesSealed bool               // is given files that are encrypted already

	// encode is a field so that tests can put a faulty codec in its place.
	encode encoder
}

// New returns the archive in a store. It reads nothing yet.
func New(store storage.Store, config Config) *Archive {
	config.Parallel = cmp.Or(config.Parallel, DefaultParallel)
	if config.BeforeCoding == nil {
		config.BeforeCoding = func() {}
	}
	config.BeforeCoding = sync.OnceFunc(config.BeforeCoding)
	return (&Archive{Config: config, Store: store, encode: Codec.encode}).SharingCores(1)
}

// Unless the user names a number of threads, these bounds keep a process to about 400 MB. A file
// that is being coded takes about 60 MB with one thread, and three times that with two.
const (
	defaultCoders  = 4
	defaultThreads = 8 // for a single file
)

// SharingCores returns the archive with its cores split between a number of
// files. Files share them more cheaply than the columns of one file do.
func (a *Archive) SharingCores(files int) *Archive {
	threads, coders := a.Threads, min(files, a.Parallel)
	if threads == 0 {
		threads, coders = min(runtime.GOMAXPROCS(0), defaultThreads), min(coders, defaultCoders)
		if coders > 1 {
			threads = min(threads, coders)
		}
	}
	shared := *a
	shared.coders, shared.reuseCoders = make(chan *stream.Coder, min(coders, threads)), files > 1
	options := []walcodec.Option{walcodec.WithLevel(a.Level), walcodec.WithThreads(threads / shared.Coders())}
	for range shared.Coders() {
		shared.coders <- &stream.Coder{Options: options}
	}
	return &shared
}

// Coders returns how many files can be coded at once.
func (a *Archive) Coders() int { return cap(a.coders) }

// withCoder waits for a coder, which bounds memory as well as CPU. After a
// failure or a panic, nothing of its state is trusted again.
func (a *Archive) withCoder(work func(*stream.Coder) error) error {
	a.BeforeCoding()
	coder, succeeded := <-a.coders, false
	defer func() {
		if !succeeded || !a.reuseCoders {
			coder = &stream.Coder{Options: coder.Options}
		}
		a.coders <- coder
	}()
	err := work(coder)
	succeeded = err == nil
	return err
}

// WithLease runs work while it holds a lease. The context of work ends if the lease is lost.
func (a *Archive) WithLease(ctx context.Context, lease storage.Lease, work func(context.Context) error) error {
	held, release, err := a.Store.Lease(ctx, lease)
	if err != nil {
		return err
	}
	return errors.Join(work(held), release())
}
