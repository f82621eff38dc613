// Package transcode compresses and decompresses files with the habits of gzip
// and zstd: it derives names, keeps modes and times, replaces nothing unasked,
// and leaves no partial output.
package transcode

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/walcodec"
)

// Stdio is the name that stands for standard input or standard output.
const Stdio = "-"

// Direction says which way a Job goes.
type Direction int

// The two directions.
const (
	Compress Direction = iota
	Decompress
)

// Job holds the settings that a run's inputs share.
type Job struct {
	Direction   Direction
	Codec       []walcodec.Option
	Output      string // empty to derive it from the input's name
	Force       bool   // replace an existing output
	RemoveInput bool   // once the output is durable, and known to hold the input

	Disk   *durable.Disk
	Stdin  *os.File
	Stdout *os.File

	// Watch may wrap the input to follow progress; size is 0 if it is unknown.
	// It is called once the input is accepted, and done when the work is over.
	Watch func(name string, src *os.File, size int64) (watched io.Reader, done func())
	// Guard may wrap or refuse an output that is a device, a pipe or standard output.
	Guard func(dst *os.File) (io.Writer, error)
}

type input struct {
	*os.File
	name string
	info fs.FileInfo
}

// isFile is false for standard input, pipes and devices, whose mode and time say
// nothing about the data.
func (in input) isFile() bool { return in.name != Stdio && in.info.Mode().IsRegular() }

// Run converts one input.
func (j *Job) Run(name string) (err error) {
	in := input{File: j.Stdin, name: name}
	if name != Stdio {
		if in.File, err = os.Open(name); err != nil {
			return err
		}
		defer in.Close()
	}
	if in.info, err = in.Stat(); err != nil {
		return err
	}
	if in.info.IsDir() {
		return errors.New("it is a folder; name the files in it")
	}
	output, err := j.outputName(name)
	if err != nil {
		return err
	}
	return j.write(output, in)
}

func (j *Job) outputName(input string) (string, error) {
	switch {
	case j.Output != "":
		return j.Output, nil
	case input == Stdio:
		return Stdio, nil
	case j.Direction == Compress:
		return input + stream.Suffix, nil
	case !strings.HasSuffix(input, stream.Suffix) || filepath.Base(input) == stream.Suffix:
		return "", ErrNoSuffix
	case input == Stdio+stream.Suffix:
		return "./" + Stdio, nil
	}
	return strings.TrimSuffix(input, stream.Suffix), nil
}

func (j *Job) convert(dst io.Writer, in input) error {
	var size int64
	if in.info.Mode().IsRegular() {
		size = in.info.Size()
	}
	src, done := j.Watch(in.name, in.File, size)
	defer done()
	if j.Direction == Compress {
		return stream.Compress(dst, src, j.Codec...)
	}
	return stream.Decompress(dst, src, j.Codec...)
}
