// Package walcodec compresses PostgreSQL's write-ahead log. It takes WAL apart
// into records, pages, tuples and columns, and gives back exactly the bytes
// that it was given.
//
// Any input round-trips. WAL of PostgreSQL 13 to 18 is understood, from any
// position in the log; whatever does not parse is coded with zstd. The output
// depends only on the input and the level, never on the number of threads, the
// sizes of the writes or the CPU.
//
// docs/formats/wal-file.md in the source tree specifies the format.
package walcodec

import (
	"errors"
	"fmt"
	"runtime"
)

// FormatVersion is the version of the files that a Writer writes. A Reader reads it and every earlier one.
const FormatVersion = 1

var (
	// ErrFormat means that the input is not a pgcinch file.
	ErrFormat = errors.New("not a pgcinch file")
	// ErrUnsupported means that the file needs a newer release of pgcinch, or
	// that its first bytes are damaged.
	ErrUnsupported = errors.New("unsupported pgcinch file")
	// ErrCorrupt means that the file is damaged or cut short.
	ErrCorrupt = errors.New("damaged pgcinch file")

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
}

// WithLevel sets a Writer's level. A Reader ignores it.
func WithLevel(level Level) Option { return func(o *options) { o.level = level } }

// WithThreads limits how many cores are used. The default, 0, is all of them,
// up to 8: a frame has too few large columns to keep more busy.
func WithThreads(n int) Option { return func(o *options) { o.threads = n } }

const maxThreads = 8

func newOptions(opts []Option) options {
	var o options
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
