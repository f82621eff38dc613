package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// Destination is where one statement's rows go.
type Destination struct {
	Path string

	tree      *Tree
	transform *Transform
	format    general.FileFormat
	encoders  sync.Pool // of reusable
}

// reusable is a compressor that can start anew, which costs far less than making one.
type reusable interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Output is an open Destination. A nil error from Close means that a file is on
// disk, or that a command has succeeded.
type Output struct {
	io.WriteCloser
	// Stream is true for a pipe or a command, to which closing means the end.
	Stream bool
}

// Destination finds the one file that a request names.
func (t *Tree) Destination(request string, transform *Transform) (*Destination, error) {
	paths, err := t.expand(request, transform)
	if err != nil {
		return nil, err
	}
	// A new file in a folder with spaces in its name.
	if whole := t.patterns(request, false)[0]; len(paths) > 1 && transform == nil && !strings.ContainsAny(filepath.Base(whole), " *?[") && !t.isMissing(filepath.Dir(whole)) {
		paths = []string{whole}
	}
	if len(paths) > 1 {
		return nil, ErrMany
	}
	d := &Destination{Path: paths[0], tree: t, transform: transform}
	if _, err := t.stat(d.Path); err != nil && !isAbsent(err) {
		return nil, openFailure(d.Path, err)
	}
	if transform != nil {
		return d, nil
	}
	if d.format, err = formatOf(d.Path); err != nil {
		return nil, err
	}
	if _, err := d.format.NewWriter(io.Discard); err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrUnsupported, d.Path, err)
	}
	return d, nil
}

// Encode returns rows as the file stores them. Each batch is a compressed stream
// of its own, so the file is whole between any two writes, whoever makes them.
// It is safe for concurrent use.
func (d *Destination) Encode(rows []byte) (_ []byte, err error) {
	if d.format == general.FilePlain {
		return rows, nil
	}
	var out bytes.Buffer
	var w io.WriteCloser
	if spare, ok := d.encoders.Get().(reusable); ok {
		spare.Reset(&out)
		w = spare
	} else if w, err = d.format.NewWriter(&out); err != nil {
		return nil, err
	}
	_, err = w.Write(rows)
	err = errors.Join(err, w.Close())
	if spare, ok := w.(reusable); ok {
		d.encoders.Put(spare)
	}
	return out.Bytes(), err
}

// Open creates or opens the file, or starts the command. The wait for a pipe's
// reader ends with waiting, and writes end with ctx.
func (d *Destination) Open(ctx, waiting context.Context) (*Output, error) {
	if d.transform != nil {
		command, err := d.transform.start(ctx, d.tree.config.WorkDir, []string{d.Path})
		if err != nil {
			return nil, err
		}
		return &Output{command, true}, nil
	}
	file, err := d.openFile(waiting)
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrOpen, d.Path, cause(err))
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		stat, _ := info.Sys().(*syscall.Stat_t)
		return &Output{&appender{file, d, &d.tree.appending[stat.Ino%uint64(len(d.tree.appending))]}, false}, nil
	}
	var p *pipe
	if err == nil {
		p, err = newPipe(ctx, file)
	}
	if err != nil {
		return nil, errors.Join(openFailure(d.Path, err), file.Close())
	}
	return &Output{p, true}, nil
}

func (d *Destination) openFile(waiting context.Context) (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if d.tree.config.Sync {
		flags |= os.O_SYNC
	}
	for {
		file, err := d.tree.open(d.Path, flags)
		if !errors.Is(err, syscall.ENXIO) {
			return file, err
		}
		if info, statErr := os.Stat(d.Path); statErr != nil || info.Mode()&fs.ModeNamedPipe == 0 {
			return nil, err
		}
		select {
		case <-waiting.Done():
			return nil, errors.New("the pipe has no reader")
		case <-time.After(pollMillis * time.Millisecond):
		}
	}
}

// appender adds all of a batch to a regular file, or none of it.
type appender struct {
	file        *os.File
	destination *Destination
	lock        *sync.Mutex // shared by all that have this file open
}

func (a *appender) Write(batch []byte) (int, error) {
	a.lock.Lock()
	defer a.lock.Unlock()
	n, err := a.file.Write(batch)
	if err == nil || n == 0 {
		return n, cause(err)
	}
	// Take the part back, unless another process has written after it.
	end, seekErr := a.file.Seek(0, io.SeekCurrent)
	if info, statErr := a.file.Stat(); seekErr != nil || statErr != nil || info.Size() != end || a.file.Truncate(end-int64(n)) != nil {
		return n, fmt.Errorf("%w, and part of a row may remain", cause(err))
	}
	return 0, cause(err)
}

func (a *appender) Close() error {
	var err error
	if info, statErr := a.file.Stat(); statErr == nil && info.Size() == 0 && a.destination.format != general.FilePlain {
		// No decompressor accepts a file of no bytes.
		var empty []byte
		if empty, err = a.destination.Encode(nil); err == nil {
			_, err = a.Write(empty)
		}
	}
	err = errors.Join(err, cause(a.file.Sync()), cause(a.file.Close()))
	// A folder may allow writing but not reading, and some file systems cannot sync one.
	if syncErr := (durable.OS{}).Sync(filepath.Dir(a.destination.Path)); !errors.Is(syncErr, fs.ErrPermission) && !errors.Is(syncErr, errors.ErrUnsupported) {
		err = errors.Join(err, syncErr)
	}
	return err
}
