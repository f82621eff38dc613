package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/compress/general"
)

// Inputs is what one scan reads.
type Inputs struct {
	// Paths has an entry for each stream of rows, and at least one.
	Paths []string
	// Size is what the regular files take on disk.
	Size int64
	// MayStall is whether a pipe or a command is among them.
	MayStall bool

	tree      *Tree
	transform *Transform
	matches   []string
}

// Input is an open stream of rows.
type Input struct {
	io.Reader
	// Plain is set if the stream is the bytes of a regular file.
	Plain *PlainFile

	closers []io.Closer
	holders atomic.Int32 // calls of Hold that no Close has matched yet
}

// PlainFile is a regular file that is not compressed.
type PlainFile struct {
	*os.File
	consumed func(int)
}

// Skip counts the next n bytes as read.
func (f *PlainFile) Skip(n int64) error {
	f.consumed(int(n))
	_, err := f.Seek(n, io.SeekCurrent)
	return cause(err)
}

// Hold keeps the stream open until one more Close.
func (in *Input) Hold() { in.holders.Add(1) }

// Close frees the stream. Any failure has come from Read.
func (in *Input) Close() {
	if in.holders.Add(-1) >= 0 {
		return
	}
	for _, closer := range in.closers {
		_ = closer.Close()
	}
}

// Inputs finds the files that a request names, and checks that they can be read.
func (t *Tree) Inputs(request string, transform *Transform) (*Inputs, error) {
	paths, err := t.expand(request, transform)
	if err == nil {
		paths, err = t.enterFolders(paths)
	}
	if err != nil {
		return nil, err
	}
	inputs := &Inputs{Paths: paths, MayStall: transform != nil, tree: t, transform: transform, matches: paths}
	for _, path := range paths {
		if err := inputs.check(path); err != nil {
			return nil, err
		}
	}
	if transform != nil && transform.takesList {
		inputs.Paths = []string{t.Name(request)}
	}
	return inputs, nil
}

// enterFolders replaces a list of nothing but folders by their entries.
func (t *Tree) enterFolders(paths []string) ([]string, error) {
	isFile := func(path string) bool {
		info, err := t.stat(path)
		return err != nil || !info.IsDir()
	}
	if slices.ContainsFunc(paths, isFile) {
		return paths, nil
	}
	var entries []string
	for _, dir := range paths {
		more, err := t.list(dir, false)
		if err != nil {
			return nil, err
		}
		entries = append(entries, more...)
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%w in %s", ErrNoMatch, strings.Join(paths, " "))
	}
	return entries, nil
}

func (in *Inputs) check(path string) error {
	info, err := in.tree.stat(path)
	switch {
	case isAbsent(err) && in.transform != nil:
		return nil
	case err != nil:
		return openFailure(path, err)
	case info.IsDir():
		return fmt.Errorf("%w (%s)", ErrFolder, path)
	case in.transform != nil:
		return nil
	}
	if _, err := formatOf(path); err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		in.MayStall = true
		return nil // to open and close a pipe would end its writer
	}
	in.Size += info.Size()
	file, err := in.tree.open(path, os.O_RDONLY)
	if err != nil {
		return openFailure(path, err)
	}
	return file.Close()
}

func formatOf(path string) (general.FileFormat, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".z", ".zip", ".lzo":
		return "", fmt.Errorf("%w: %s; unpack it, or use .gz or .zst", ErrUnsupported, path)
	case string(general.FileSnappy): // Hadoop gives that suffix to another format
		return general.FilePlain, nil
	}
	return general.FileFormatOf(path), nil
}

// Open opens Paths[i], without waiting for a pipe's writer. Reads end with ctx,
// and tell consumed of the bytes that they take.
func (in *Inputs) Open(ctx context.Context, i int, consumed func(int)) (*Input, error) {
	path := in.Paths[i]
	if in.transform != nil {
		paths := in.matches
		if !in.transform.takesList {
			paths = paths[i : i+1]
		}
		command, err := in.transform.start(ctx, in.tree.config.WorkDir, paths)
		if err != nil {
			return nil, err
		}
		return &Input{Reader: counted{command, consumed}, closers: []io.Closer{command}}, nil
	}

	format, err := formatOf(path)
	if err != nil {
		return nil, err
	}
	file, err := in.tree.open(path, os.O_RDONLY)
	if err != nil {
		return nil, openFailure(path, err)
	}
	src, regular, err := readerOf(ctx, file, path)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	decoder := format.NewReader(counted{src, consumed})
	input := &Input{Reader: decoder, closers: []io.Closer{decoder, file}}
	switch {
	case !regular:
	case format == general.FilePlain:
		input.Plain = &PlainFile{file, consumed}
	default:
		input.Reader = filling{decoder}
	}
	return input, nil
}

func readerOf(ctx context.Context, file *os.File, path string) (src io.Reader, regular bool, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, false, openFailure(path, err)
	}
	if info.Mode().IsRegular() {
		return file, true, nil
	}
	p, err := newPipe(ctx, file)
	if err != nil {
		return nil, false, openFailure(path, err)
	}
	// Two readers would each get parts of rows.
	if errors.Is(syscall.Flock(p.fd, syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, false, fmt.Errorf("%w (%s)", ErrPipeTaken, path)
	}
	return p, false, nil
}

type counted struct {
	src   io.Reader
	count func(int)
}

func (c counted) Read(buf []byte) (int, error) {
	n, err := c.src.Read(buf)
	c.count(n)
	return n, cause(err)
}

// filling fills each buffer, where a decoder alone would return small pieces.
type filling struct{ src io.Reader }

func (f filling) Read(buf []byte) (int, error) { return general.ReadFull(f.src, buf) }
