package analyze

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// segment is a file that may hold WAL.
type segment struct {
	path string // for messages
	get  func() (io.ReadCloser, error)
	// name has no Text if the file is not named as a segment.
	name walfile.Name
	// From a header: its own, or that of the last segment of its folder and timeline.
	cluster uint64
	size    int64
}

// anywhere is the store of a decoder whose files come from many places, and are named by their whole paths.
type anywhere struct{ storage.Store }

func (anywhere) Path(name string) string { return name }

func newDecoder(keys seal.Keys) *archive.Archive {
	return archive.New(anywhere{}, archive.Config{Keys: keys, Threads: 1})
}

// errEnough ends the decoding of a file.
var errEnough = errors.New("the rest is not wanted")

// decode passes a segment's first header to begin, and then writes the whole segment to what begin
// returned, unless that is nil. It does neither if the file has no WAL that belongs to its name.
// What is wrong with the one file becomes a warning, and makes complete false.
func (a *analysis) decode(s segment, begin func(xlog.PageHeader) io.Writer) (complete bool, _ error) {
	stored, err := s.get()
	switch {
	case errors.Is(err, storage.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		a.warn("%s went away before it was read", s.path)
		return false, nil
	case errors.Is(err, archive.ErrUnusable) && !seal.IsKeyError(err): // of a pack
		a.warn("%s is left out: %v", s.name.Text, err)
		return false, nil
	case errors.Is(err, fs.ErrPermission):
		return false, fmt.Errorf("%w; run pgcinch as the user who owns the WAL", err)
	case err != nil:
		return false, err
	}
	defer stored.Close()
	gate := &headerGate{open: func(h xlog.PageHeader) io.Writer {
		if !a.belongs(s, h) {
			return nil
		}
		return begin(h)
	}}
	// The content tells the form, since a file may have any name.
	src := bufio.NewReader(stored)
	start, _ := src.Peek(xlog.LongHeaderSize) // a lasting error comes again
	err = a.decoder.Decode(gate, s.path, archive.Form{Codec: archive.None, Sealed: seal.IsSealed(start)}, src)
	switch {
	case seal.IsKeyError(err):
		return false, err
	case err == nil && gate.dst == nil:
		a.warn("%s is left out: it is too short for a WAL segment", s.path)
	case err == nil || errors.Is(err, errEnough):
		return gate.dst != nil, nil
	case gate.dst == nil:
		a.warn("%s is left out: %s", s.path, causeOf(err, s.path))
	default:
		a.warn("%s was read only in part: %s", s.path, causeOf(err, s.path))
	}
	return false, nil
}

func causeOf(err error, path string) string {
	return strings.TrimPrefix(err.Error(), fmt.Sprintf("%s %v: ", path, archive.ErrUnusable))
}

// belongs reports whether a file's first header is that of the segment which its name promises.
func (a *analysis) belongs(s segment, h xlog.PageHeader) bool {
	switch {
	case h == xlog.PageHeader{}: // unwritten
	case !h.StartsSegment():
		a.warn("%s is left out: it is not a WAL segment", s.path)
	case h.PageSize != xlog.PageSize:
		a.warn("%s is left out: its pages have %d bytes, and only %d can be analyzed", s.path, h.PageSize, xlog.PageSize)
	default: // a recycled file has a later name than its content
		return s.name.Text == "" || s.name.Start(int64(h.SegmentSize)) == walfile.LSN(h.LSN)
	}
	return false
}

// headerGate holds a file back until it has the first page header, which decides where the file goes.
type headerGate struct {
	open func(xlog.PageHeader) io.Writer
	held []byte
	dst  io.Writer
}

func (g *headerGate) Write(p []byte) (int, error) {
	if g.dst != nil {
		return g.dst.Write(p)
	}
	taken := min(len(p), xlog.LongHeaderSize-len(g.held))
	if g.held = append(g.held, p[:taken]...); len(g.held) < xlog.LongHeaderSize {
		return taken, nil
	}
	h, _ := xlog.ParsePageHeader(g.held)
	if g.dst = g.open(h); g.dst == nil {
		return 0, errEnough
	}
	if _, err := g.dst.Write(g.held); err != nil {
		return 0, err
	}
	n, err := g.dst.Write(p[taken:])
	return taken + n, err
}
