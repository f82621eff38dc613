package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
)

// Options say how to write a backup.
type Options struct {
	// Full shares nothing with earlier backups.
	Full bool
	// Cache is where this host remembers the index key of an encrypted archive.
	Cache cache.Place
	// Control returns the cluster's pg_control. It is called only if the index key is to be had in no other way.
	Control func(context.Context) ([]byte, error)

	// RekeyFrom sets these: the backup that is copied, and the index key unless the last backup has one.
	copyOf   manifest.ID
	indexKey *bundle.Key
}

// Writer stores one backup. One goroutine adds the files, and others code them.
type Writer struct {
	ID manifest.ID

	archive    *Archive
	options    Options
	recipients string
	keys       runKeys
	keyring    *keyring
	canDecrypt bool // earlier backups
	previous   previous
	renewal    renewal

	bundles     *bundle.Writer
	pool        workerPool
	parent, ctx context.Context // ctx ends when a chunk fails
	chunks      *errgroup.Group
	memory      *semaphore.Weighted // for the chunks that are in work
	buffers     chan []byte         // idle, each for a whole chunk

	files  []*manifest.File
	mu     sync.Mutex
	maps   map[*manifest.File][]byte // encoded, and not yet stored
	mapped int                       // their bytes
	used   map[manifest.Bundle]bool
	short  map[manifest.Hash]manifest.Chunk // the content of some files of one chunk
	warned sync.Once
}

const (
	// Chunks wait for the network while others are coded, so more are in work than there are cores.
	chunksForLatency = 16
	maxChunksInWork  = 64
)

// Begin starts a backup. The caller holds the lease of Exclusively, and defers Abandon.
func (a *Archive) Begin(ctx context.Context, options Options) (*Writer, error) {
	w := &Writer{
		archive: a, options: options, recipients: a.core.Keys.Recipients(), pool: newWorkerPool(a.threads()),
		maps: map[*manifest.File][]byte{}, used: map[manifest.Bundle]bool{}, short: map[manifest.Hash]manifest.Chunk{},
	}
	w.keyring, w.canDecrypt = &keyring{archive: a, sealed: w.recipients != ""}, w.recipients == "" || a.core.Keys.Decrypts()
	ids, err := w.survey(ctx)
	if err != nil {
		return nil, err
	}
	last := slices.Max(append(ids, 0))
	if last != 0 && !options.Full {
		if err := w.loadPrevious(ctx, last); err != nil {
			return nil, err
		}
	}
	if err := w.findSparse(ctx); err != nil {
		return nil, err
	}
	lastRun := max(last, w.previous.lastExpired)
	for run := range w.previous.keyed { // a killed run may have stored only its keys
		lastRun = max(lastRun, run)
	}
	for b := range w.previous.bundles {
		lastRun = max(lastRun, b.Run)
	}
	w.ID = manifest.NewID(time.Now(), lastRun)
	if options.copyOf != 0 {
		w.ID = w.previous.freeRunAfter(options.copyOf)
	}
	if err := w.makeKeys(ctx); err != nil {
		return nil, err
	}
	if err := w.loadUnfinished(ctx, last); err != nil {
		return nil, err
	}
	inWork := 2 * a.threads()
	if a.core.Store.Capabilities().Latency {
		inWork = a.threads() + chunksForLatency
	}
	w.memory, w.buffers = semaphore.NewWeighted(int64(inWork)*manifest.ChunkSize), make(chan []byte, inWork)
	w.bundles = bundle.NewWriter(ctx, a.core.Store, w.ID, w.keys.index)
	w.parent = ctx
	w.startWork()
	return w, nil
}

func (w *Writer) startWork() {
	w.chunks, w.ctx = errgroup.WithContext(w.parent)
	w.chunks.SetLimit(maxChunksInWork)
}

func (w *Writer) makeKeys(ctx context.Context) error {
	if w.recipients == "" {
		return nil
	}
	w.keys = runKeys{bundle.NewKey(), cmp.Or(w.options.indexKey, w.cachedIndexKey(), bundle.NewKey())}
	if b := w.previous.backup; b != nil {
		w.keys.index = b.indexKey
	}
	w.options.Cache.Remember(w.recipients, w.keys.index[:])
	return w.archive.storeKeys(ctx, w.ID, w.keys)
}

// Abandon ends the Writer. After Publish it does nothing more.
func (w *Writer) Abandon() {
	_ = w.chunks.Wait() // the caller has its own error
	w.bundles.Abandon()
}

// Input is a file or a folder to store.
type Input struct {
	Path string
	Kind manifest.Kind
	Size int64
	// FirstBlock is the number of its first page, if it is a part of a relation.
	FirstBlock uint32
	// Read fills a chunk. If Sequential is set it is called in order, before Add returns. Otherwise other goroutines call it later.
	Read       func(chunk []byte, offset int64) error
	Sequential bool
}

// InputOf returns the Input of a file whose content is at hand.
func InputOf(path string, kind manifest.Kind, content *io.SectionReader) Input {
	return Input{Path: path, Kind: kind, Size: content.Size(), Sequential: true, Read: func(chunk []byte, _ int64) error {
		_, err := io.ReadFull(content, chunk)
		return err
	}}
}

// fileInWork is a file whose chunks are being stored.
type fileInWork struct {
	Input
	entry  *manifest.File
	chunks []manifest.Chunk
	left   atomic.Int64
	// old returns the chunks that the last backup has of the file.
	old func() ([]manifest.Chunk, error)
}

// Add starts to store a file. It waits while too much is in work.
func (w *Writer) Add(in Input) error {
	f := &fileInWork{Input: in, entry: &manifest.File{Path: in.Path, Kind: in.Kind, Size: in.Size}}
	if err := f.entry.Check(); err != nil {
		return err
	}
	w.files = append(w.files, f.entry)
	f.chunks, f.old = make([]manifest.Chunk, f.entry.ChunkCount()), sync.OnceValues(func() ([]manifest.Chunk, error) { return w.oldChunks(in.Path) })
	f.left.Store(int64(len(f.chunks)))
	for i := range f.chunks {
		if err := w.addChunk(f, i); err != nil {
			return err
		}
	}
	return context.Cause(w.ctx)
}

func (w *Writer) addChunk(f *fileInWork, i int) error {
	offset, length := int64(i)*manifest.ChunkSize, f.entry.ChunkLength(i)
	if w.memory.Acquire(w.ctx, int64(length)) != nil {
		return context.Cause(w.ctx)
	}
	content := w.buffer(length)
	if f.Sequential {
		if err := f.Read(content, offset); err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	w.chunks.Go(func() (err error) {
		defer w.release(content)
		if !f.Sequential {
			err = f.Read(content, offset)
		}
		if err == nil {
			f.chunks[i], err = w.storeChunk(f, i, content)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
		if f.left.Add(-1) > 0 {
			return nil
		}
		return w.finishFile(f)
	})
	return nil
}

func (w *Writer) buffer(length int) []byte {
	if length == manifest.ChunkSize {
		select {
		case idle := <-w.buffers:
			return idle
		default:
		}
	}
	return make([]byte, length)
}

func (w *Writer) release(buffer []byte) {
	if len(buffer) == manifest.ChunkSize {
		w.buffers <- buffer // there is room for as many as the memory admits
	}
	w.memory.Release(int64(len(buffer)))
}

func (w *Writer) oldChunks(path string) ([]manifest.Chunk, error) {
	old := w.previous.files[path]
	if old == nil {
		return nil, nil
	}
	chunks, err := w.previous.backup.chunksOf(w.ctx, old)
	if err != nil {
		return nil, w.tolerate(err)
	}
	return chunks[0], nil
}

// tolerate returns nil for damage to an earlier backup, which this one makes up for by storing more.
func (w *Writer) tolerate(err error) error {
	if !isLost(err) && !seal.IsKeyError(err) {
		return err
	}
	w.warned.Do(func() {
		w.archive.core.Log.Warn("a part of an earlier backup cannot be built on, and is stored anew; verify the archive", "cause", err)
	})
	return nil
}
