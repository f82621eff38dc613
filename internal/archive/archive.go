// Package archive is a WAL archive that keeps the promises PostgreSQL expects of
// archive_command and restore_command.
//
//   - A push that returns nil has stored a durable copy, and has decoded it and
//     compared it with the input. No stored file is ever replaced.
//   - An archive holds the segments of one cluster.
//   - A fetch gives the whole, checked file or nothing. It returns ErrAbsent only
//     when that is certain, because the server takes absence for the end of WAL.
//
// docs/reference/archive.md describes the layout.
package archive

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"sync"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/store"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/walcodec"
)

// Defaults and limits of Config.
const (
	DefaultParallel = 8
	MaxParallel     = 64
	// AutoPrefetch is usualPrefetch, but none for the plain or encrypted files of a folder.
	AutoPrefetch  = -1
	usualPrefetch = 16
	MaxPrefetch   = 1024
)

// Config is what an Archive works with. All but Disk and Log may be left out.
type Config struct {
	Disk *durable.Disk
	Log  *slog.Logger
	S3   store.S3Options

	Codec   Codec // of new files
	Level   walcodec.Level
	Keys    seal.Keys
	Threads int // cores; 0 for all
	// Parallel is how many files are in work at once. With 1, a push ignores the backlog.
	Parallel int
	// Prefetch is how many following segments a fetch gets ready, or AutoPrefetch.
	Prefetch int
	// Detach, if set, starts a process that inherits lock and calls Prefetch with it.
	// Otherwise a fetch does that work itself, before it returns.
	Detach func(lock *os.File) error
	// CacheDir holds prefetched files and the receipts of a backlog.
	CacheDir string
	// Spool is the folder of a receiver whose open segment Fetch is to serve, or NoSpool.
	Spool string
	// BeforeCoding runs once, before the first file is coded. A call that the cache answers is spared it.
	BeforeCoding func()
	// Progress follows Verify, Prune and Convert. Many goroutines call it.
	Progress func(done, total int64)
}

// Archive is one cluster's WAL in a store. Any number of processes and
// goroutines may use it at once.
type Archive struct {
	config Config
	store  store.Store

	coders chan *stream.Coder // idle
	reuse  bool               // their memory, which pays only over several files

	// encode is a field so that tests can put a faulty codec in its place.
	encode encoder
}

type encoder func(coder *stream.Coder, dst io.Writer, src io.Reader) error

// Open returns the archive at location: a path or a file:// URL of a folder that
// exists, or s3://bucket/prefix.
func Open(location string, config Config) (*Archive, error) {
	s, err := store.Open(location, config.Disk, config.S3)
	if err != nil {
		return nil, fmt.Errorf("archive: %w", err)
	}
	config.Codec = cmp.Or(config.Codec, Cinch)
	config.Threads = cmp.Or(config.Threads, runtime.GOMAXPROCS(0))
	config.Parallel = cmp.Or(config.Parallel, DefaultParallel)
	if config.Progress == nil {
		config.Progress = func(_, _ int64) {}
	}
	if config.BeforeCoding == nil {
		config.BeforeCoding = func() {}
	}
	config.BeforeCoding = sync.OnceFunc(config.BeforeCoding)
	a := &Archive{config: config, store: s, encode: config.Codec.encode}
	return a.sharingCores(1), nil
}

// sharingCores returns the archive with its cores split between a number of
// files. Files share them more cheaply than the columns of one file do.
func (a *Archive) sharingCores(files int) *Archive {
	shared := *a
	shared.coders = make(chan *stream.Coder, min(files, a.config.Parallel, a.config.Threads))
	shared.reuse = files > 1
	options := []walcodec.Option{walcodec.WithLevel(a.config.Level), walcodec.WithThreads(a.config.Threads / cap(shared.coders))}
	for range cap(shared.coders) {
		shared.coders <- &stream.Coder{Options: options}
	}
	return &shared
}

// withCoder waits for a coder, which bounds memory as well as CPU. After a
// failure or a panic, nothing of its state is trusted again.
func (a *Archive) withCoder(work func(*stream.Coder) error) error {
	a.config.BeforeCoding()
	coder, sound := <-a.coders, false
	defer func() {
		if !sound || !a.reuse {
			coder = &stream.Coder{Options: coder.Options}
		}
		a.coders <- coder
	}()
	err := work(coder)
	sound = err == nil
	return err
}
