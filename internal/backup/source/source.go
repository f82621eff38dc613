// Package source reads a running cluster for a backup, from a primary or a standby.
//
// It either streams the cluster with BASE_BACKUP, or reads the data directory between
// pg_backup_start and pg_backup_stop. Both ways yield the same files. The calls come
// in the order Open, Start, Files, Stop, and then OutsideConfig and CopyWAL.
// One goroutine uses a Source at a time; only File.ReadAt is for many.
package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"log/slog"
	"path"
	"strings"
	"time"
	"unicode"

	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// Options say what to read.
type Options struct {
	Server replication.Server
	// DataDir is the server's data directory. If it is empty the cluster is streamed, which needs only REPLICATION.
	DataDir string
	// Fast asks for a checkpoint at full speed.
	Fast  bool
	Label string
	Log   *slog.Logger
}

// Start is where a backup begins.
type Start struct {
	LSN      walfile.LSN
	Timeline uint32
	// Tablespaces are the links in pg_tblspc. An in-place tablespace is only a folder, and is not among them.
	Tablespaces    []Tablespace
	EstimatedBytes int64
}

// End is where a backup ends, and the files that must be stored with it.
type End struct {
	LSN      walfile.LSN
	Timeline uint32
	// Time is just after the end, by the server's clock.
	Time                 time.Time
	Label, TablespaceMap string
	// Control is pg_control, read after all other files. Its CRC holds.
	Control []byte
	// BadPages are complaints about page checksums, for a person to read. The pages are yielded as they are.
	BadPages []string
}

// method is one of the two ways to read a cluster.
type method interface {
	// locate sets the Cluster's SystemID, Standby, Timeline and Position, and the timeline's history.
	locate(ctx context.Context) error
	start(ctx context.Context) (Start, error)
	// list passes each file to visit, a folder before what it holds, until visit fails.
	list(ctx context.Context, visit func(File) error) error
	stop(ctx context.Context) (End, error)
	copyWAL(ctx context.Context, timeline uint32, from, to walfile.LSN, dst io.Writer) error
}

type phase int

const (
	opened phase = iota
	started
	listing
	listed
	stopped
)

var errOrder = errors.New("a backup's steps are Start, all of Files, and Stop, each once and without a failure")

// Source is a connection to a cluster, for one backup.
type Source struct {
	// Cluster's Standby, Timeline and Position are read again by Stop.
	Cluster Cluster

	options Options
	conn    *replication.Conn
	method  method
	phase   phase

	history    string
	historyErr error
	badPages   complaints
	config     configState
}

// maxLabel is the server's limit.
const maxLabel = 1024

// Open connects, and starts nothing. The caller defers Close.
func Open(ctx context.Context, options Options) (*Source, error) {
	options.Label, options.Log = cmp.Or(options.Label, "pgcinch"), cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	// A line break would let the label pass for other fields of backup_label.
	if len(options.Label) > maxLabel || strings.ContainsFunc(options.Label, unicode.IsControl) {
		return nil, fmt.Errorf("a backup's label must be one line of at most %d bytes", maxLabel)
	}
	s := &Source{options: options, config: configState{inBackup: map[string][]byte{}}}
	open := s.openStream
	if options.DataDir != "" {
		open = s.openFolder
	}
	err := open(ctx)
	if err == nil {
		err = s.method.locate(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the connection. The server then abandons a backup that was not stopped.
func (s *Source) Close() {
	if s.conn != nil {
		s.conn.Close()
	}
}

// History returns the history file of Cluster.Timeline, which for timeline 1 is empty.
func (s *Source) History(context.Context) (string, error) { return s.history, s.historyErr }

// Start returns after the server's checkpoint, which without Fast can take minutes.
func (s *Source) Start(ctx context.Context) (Start, error) {
	if s.phase != opened {
		return Start{}, errOrder
	}
	start, err := s.method.start(ctx)
	if err != nil {
		return Start{}, fmt.Errorf("starting the backup: %w", cmp.Or(ctx.Err(), err))
	}
	s.phase = started
	return start, nil
}

// Kind is a kind of File.
type Kind int

// The kinds.
const (
	Regular Kind = iota
	Folder
)

// File is a file or a folder of the cluster.
type File struct {
	// Path is clean, and relative to the data directory. A tablespace is the folder pg_tblspc/OID.
	Path    string
	Kind    Kind
	Size    int64
	ModTime time.Time // in whole seconds when streaming

	// Reader has a streamed file's content, until the next File. With a data directory it is nil.
	Reader io.Reader

	folder  *folder // that holds the file, unless it is streamed
	content []byte  // if it was read as it was listed
}

// ReadAt fills p from a file of the data directory, within its Size. Any goroutine may call it, until Stop.
// What has vanished or been truncated since the listing reads as zeros, which replay repairs.
func (f File) ReadAt(p []byte, offset int64) error {
	switch {
	case f.folder == nil || offset < 0 || offset+int64(len(p)) > f.Size:
		return fmt.Errorf("%s cannot be read at %d for %d bytes", f.Path, offset, len(p))
	case f.content != nil:
		copy(p, f.content[offset:])
		return nil
	}
	return f.folder.readAt(f.Path, p, offset)
}

// Files yields all that belongs in the backup but for the files in End, each folder before what it holds.
// An error is the last value.
func (s *Source) Files(ctx context.Context) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		if s.phase != started {
			yield(File{}, errOrder)
			return
		}
		s.phase = listing
		errBreak := errors.New("break")
		err := s.method.list(ctx, func(f File) error {
			if err := cmp.Or(ctx.Err(), s.keepConfig(&f)); err != nil {
				return err
			}
			if !yield(f, nil) {
				return errBreak
			}
			return nil
		})
		if err == nil {
			s.phase = listed
		} else if !errors.Is(err, errBreak) {
			yield(File{}, cmp.Or(ctx.Err(), err))
		}
	}
}

// keepConfig remembers a configuration file, for OutsideConfig to see what it includes.
func (s *Source) keepConfig(f *File) (err error) {
	if f.Kind != Regular || path.Ext(f.Path) != ".conf" || f.Size > maxSmallFile {
		return nil
	}
	content := f.content
	if f.Reader != nil {
		content, err = io.ReadAll(f.Reader)
		f.Reader = bytes.NewReader(content)
	}
	s.config.inBackup[f.Path] = content
	return err
}

// Stop ends the backup, once all files have been read. It does not wait for WAL to be archived.
func (s *Source) Stop(ctx context.Context) (End, error) {
	if s.phase != listed {
		return End{}, errOrder
	}
	s.phase = stopped
	end, err := s.method.stop(ctx)
	if err != nil {
		return End{}, fmt.Errorf("ending the backup: %w", cmp.Or(ctx.Err(), err))
	}
	end.BadPages = s.badPages.list()
	return end, nil
}

// CopyWAL writes a timeline's WAL from the start of a segment up to a position. It is for a
// standby, which archives no unfinished segment. It cannot be called between Start and Stop.
func (s *Source) CopyWAL(ctx context.Context, timeline uint32, from, to walfile.LSN, dst io.Writer) error {
	if s.phase != opened && s.phase != stopped {
		return errOrder
	}
	err := s.method.locate(ctx)
	switch {
	case err != nil:
	case from != from.SegmentStart(s.Cluster.SegmentSize) || to < from:
		err = errors.New("that range does not begin with a segment")
	case to > s.Cluster.Position:
		err = fmt.Errorf("the server's WAL ends at %s", s.Cluster.Position)
	default:
		err = s.method.copyWAL(ctx, timeline, from, to, dst)
	}
	if err != nil {
		return fmt.Errorf("copying the WAL of timeline %d from %s to %s: %w", timeline, from, to, err)
	}
	return nil
}

// ErrLinked means that a part of the cluster lies behind a symbolic link that no backup follows.
var ErrLinked = errors.New("a backup would lack it; replace the link with a mount, or use a tablespace")

// skipSpecial passes over a link, a socket or a device, unless the cluster cannot do without it.
func (s *Source) skipSpecial(name string) error {
	if holdsData(name) {
		return &fs.PathError{Op: "read", Path: name, Err: fmt.Errorf("it is not a regular file or folder, and %w", ErrLinked)}
	}
	s.options.Log.Warn("leaving out a link or special file", "file", name)
	s.config.skipped = append(s.config.skipped, name)
	return nil
}
