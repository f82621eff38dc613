package journal

import (
	"sync"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// Journal is the writer of a journal. It is safe for concurrent use.
//
// When a write or a sync fails, the calls that waited for it fail. The Journal
// then takes the failed commit back and makes all earlier ones durable, and every
// append fails until it has managed that. There is no need to open it again.
type Journal struct {
	turn   sync.Mutex // guards writer; a group holds it from its commit until its last member has left
	writer *writer

	mu      sync.Mutex // guards the rest
	forming *group     // the one that appends can join, or nil
	spare   *group
	closed  bool

	closing    chan struct{}
	background sync.WaitGroup
}

// Open opens the journal in dir for writing, and creates both if they are absent.
// It checks the last segment, and cuts off a torn tail. The error is [ErrLocked]
// if there is another writer, and a [*DamageError] if synced data is damaged.
func Open(dir string, options Options) (*Journal, error) {
	folder, err := logfs.OS(dir)
	if err != nil {
		return nil, err
	}
	return open(folder, options, 1)
}

func open(dir logfs.Dir, options Options, first uint64) (*Journal, error) {
	options, err := options.complete()
	if err != nil {
		return nil, err
	}
	w, err := openWriter(dir, options, first)
	if err != nil {
		return nil, err
	}
	j := &Journal{writer: w, closing: make(chan struct{})}
	if options.Sync == SyncInterval {
		j.background.Go(j.syncPeriodically)
	}
	return j, nil
}

// Append adds an entry, and returns its sequence number. It keeps neither slice.
//
// After an error the entry is not in the journal, and its number goes to the next
// one. Only if the Journal stays unsound until it is closed, or the process dies
// first, may a later Open find the entry after all.
func (j *Journal) Append(key, value []byte) (uint64, error) {
	return j.AppendBatch([]Entry{{Key: key, Value: value}})
}

// AppendBatch is like [Journal.Append] for entries that are stored and read all
// together or not at all. They get consecutive numbers, and it returns the first.
// For an empty batch it does nothing, and returns 0.
func (j *Journal) AppendBatch(entries []Entry) (uint64, error) {
	size, err := checkBatch(entries)
	if err != nil || len(entries) == 0 {
		return 0, err
	}
	return j.commitInGroup(entries, size)
}

// Sync makes all entries durable whose append has returned. Under [SyncAlways] they already are.
func (j *Journal) Sync() error { return j.exclusively(j.writer.sync) }

// NewReader returns a Reader, positioned as by [Reader.Seek]. Unlike one from
// [OpenReader], it learns of every commit and truncation at once.
func (j *Journal) NewReader(from uint64) (*Reader, error) {
	if j.writer.view.Load() == nil {
		return nil, ErrClosed
	}
	return newReader(j.writer.dir, j.writer, from)
}

// Stats describes an open journal.
type Stats struct {
	// First and Last are the range of its entries. If it has none, Last is First-1.
	First, Last uint64
	// Synced is the last entry that is sure to survive a power cut.
	Synced uint64
	// Segments is the number of its files, and StoredBytes the size of what they hold.
	Segments    int
	StoredBytes int64

	// The rest count from Open: commits, syncs of segments, the bytes of keys and
	// values that were appended, and the bytes that were written for them.
	Commits, Syncs, AppendedBytes, WrittenBytes int64
}

// Stats returns the journal's figures without waiting for the disk. After Close, only the counts are set.
func (j *Journal) Stats() Stats {
	t := &j.writer.totals
	s := Stats{Commits: t.commits.Load(), Syncs: t.syncs.Load(), AppendedBytes: t.appended.Load(), WrittenBytes: t.written.Load()}
	if v := j.writer.view.Load(); v != nil {
		s.First, s.Last, s.Synced, s.Segments = v.first, v.end.seq-1, v.synced.seq-1, len(v.segments)
		for i := range v.segments {
			s.StoredBytes += v.bounds(i).offset
		}
	}
	return s
}

// Close syncs the journal and gives up its lock. Appends that race with it either
// succeed or return [ErrClosed], as do all later calls.
func (j *Journal) Close() error {
	j.mu.Lock()
	closed := j.closed
	j.closed = true
	j.mu.Unlock()
	if closed {
		return ErrClosed
	}
	close(j.closing)
	j.background.Wait()
	return j.exclusively(j.writer.close)
}

// exclusively runs a call of the writer between commits, unless it is closed.
func (j *Journal) exclusively(call func() error) error {
	j.turn.Lock()
	defer j.turn.Unlock()
	if j.writer.view.Load() == nil {
		return ErrClosed
	}
	return call()
}
