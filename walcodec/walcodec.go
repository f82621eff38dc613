// Package walcodec compresses PostgreSQL's write-ahead log. It takes WAL apart
// into records, pages, tuples and columns, and gives back exactly the bytes
// that it was given.
//
// Any input round-trips. WAL of PostgreSQL 13 to 18 is understood, from any
// position in the log; whatever does not parse is coded with zstd. The output
// depends only on the input, the level and the frame kinds, never on the number of threads, the
// sizes of the writes or the CPU.
//
// docs/formats/wal-file.md in the source tree specifies the format.
package walcodec

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/frame"
)

// FormatVersion is the version of the files that a Writer writes. A Reader reads it and every earlier one.
const FormatVersion = frame.Version

var (
	// ErrFormat means that the input is not a pgcinch file.
	ErrFormat = frame.ErrFormat
	// ErrUnsupported means that the file needs a newer release of pgcinch, or
	// that its first bytes are damaged.
	ErrUnsupported = frame.ErrUnsupported
	// ErrCorrupt means that the file is damaged or cut short.
	ErrCorrupt = frame.ErrCorrupt

	errClosed = errors.New("walcodec: used after Close")
)

// Level trades speed for size. A Reader reads every level.
type Level int

// The levels. The zero value is Default.
const (
	Default Level = iota
	Fast
	Max
)

var levelNames = [...]string{Default: "default", Fast: "fast", Max: "max"}

// ParseLevel returns the level called fast, default or max.
func ParseLevel(name string) (Level, error) {
	for level, known := range levelNames {
		if name == known {
			return Level(level), nil
		}
	}
	return Default, fmt.Errorf("unknown level %q: use fast, default or max", name)
}

func (l Level) valid() bool { return l >= 0 && int(l) < len(levelNames) }

// String returns the name that ParseLevel accepts.
func (l Level) String() string {
	if !l.valid() {
		return fmt.Sprintf("Level(%d)", int(l))
	}
	return levelNames[l]
}

// An Option configures a Writer or a Reader.
type Option func(*options)

type options struct {
	level   Level
	threads int
	kinds   []FrameKind
}

// WithLevel sets a Writer's level. A Reader ignores it.
func WithLevel(level Level) Option { return func(o *options) { o.level = level } }

// WithThreads limits how many cores are used. The default, 0, is all of them,
// up to 8: a frame has too few large columns to keep more busy.
func WithThreads(n int) Option { return func(o *options) { o.threads = n } }

// A FrameKind is a way to code a part of a file. A kind never changes: a release
// that codes WAL better adds one, which older releases refuse with ErrUnsupported.
type FrameKind uint8

// The kinds of frame. Every release reads the first two.
const (
	FrameZstd = FrameKind(frame.Zstd) // any bytes, as zstd
	FrameWAL  = FrameKind(frame.WAL)  // WAL, taken apart into columns
	FrameWAL2 = FrameKind(frame.WAL2) // the same, with more models
)

var knownKinds = []FrameKind{FrameZstd, FrameWAL, FrameWAL2}

// WithFrameKinds lets a Writer use only these kinds of frame, so that an older
// release can read its output. FrameZstd must be among them, since only it can
// hold any input. The default is every kind that this release knows. A Reader ignores it.
func WithFrameKinds(kinds ...FrameKind) Option {
	kinds = slices.Clone(kinds)
	return func(o *options) { o.kinds = kinds }
}

// writerSettings returns what the options mean for a Writer.
func (o options) writerSettings() (settings, error) {
	if !o.level.valid() {
		return settings{}, fmt.Errorf("walcodec: unknown %v", o.level)
	}
	if !slices.Contains(o.kinds, FrameZstd) {
		return settings{}, fmt.Errorf("walcodec: the frame kinds %v lack FrameZstd, which is needed for input that is not WAL", o.kinds)
	}
	s := levelSettings[o.level]
	s.firstEdition = !slices.Contains(o.kinds, FrameWAL2)
	s.zstdOnly = s.firstEdition && !slices.Contains(o.kinds, FrameWAL)
	return s, nil
}

const maxThreads = 8

func newOptions(opts []Option) options {
	o := options{kinds: knownKinds}
	for _, apply := range opts {
		apply(&o)
	}
	if o.threads <= 0 {
		o.threads = runtime.GOMAXPROCS(0)
	}
	o.threads = min(o.threads, maxThreads)
	return o
}

// maxBytesInFlight bounds memory, whatever the number of threads: it is the
// original size of all the frames that are being worked on at once.
const maxBytesInFlight = 24 << 20

// framesInFlight returns how many frames of a size to work on at once.
func (o options) framesInFlight(frameSize int) int {
	return max(1, min(o.threads, maxBytesInFlight/max(frameSize, 1)))
}
