package transcode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

const draftPrefix = ".pgcinch-output-"

// The reasons for which a job refuses an input or its output.
var (
	ErrOutputExists  = errors.New("exists")
	ErrBlockDevice   = errors.New("is a block device")
	ErrOutputNotFile = errors.New("the output cannot be made durable before the input is removed")
	ErrNoSuffix      = errors.New("its name is not of the form NAME" + stream.Suffix)
)

// write sends the converted input wherever output leads.
func (j *Job) write(output string, in input) error {
	stdout, err := j.Stdout.Stat()
	if err != nil {
		return err
	}
	existing := stdout
	if output != Stdio {
		if existing, err = os.Stat(output); errors.Is(err, fs.ErrNotExist) {
			return j.writeFile(output, in)
		} else if err != nil {
			return err
		}
	}
	switch {
	case existing.Mode().IsRegular() && os.SameFile(existing, in.info):
		return errors.New("it is also the output; choose another")
	case os.SameFile(existing, stdout): // also under a name such as /dev/stdout
		return j.writeStream(j.Stdout, in)
	case existing.Mode().IsRegular():
		return j.writeFile(output, in)
	case existing.IsDir():
		return fmt.Errorf("the output %s is a folder; name a file", output)
	case existing.Mode().Type() == fs.ModeDevice && !j.Force:
		return fmt.Errorf("the output %s %w", output, ErrBlockDevice)
	}
	dst, err := os.OpenFile(output, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(j.writeStream(dst, in), dst.Close())
}

func (j *Job) writeStream(dst *os.File, in input) error {
	if j.RemoveInput && in.isFile() {
		return ErrOutputNotFile
	}
	guarded, err := j.Guard(dst)
	if err != nil {
		return err
	}
	return j.convert(guarded, in)
}

func (j *Job) writeFile(output string, in input) error {
	ifExists := durable.Replace
	if !j.Force {
		ifExists = durable.RefuseIfSeen
		if _, err := os.Lstat(output); err == nil {
			return fmt.Errorf("%s %w", output, ErrOutputExists)
		}
	}
	perm := fs.FileMode(0o666)
	if in.isFile() {
		perm = 0o600 // until it has the input's own
	}
	draft, err := j.Disk.NewDraft(durable.Parent(output), draftPrefix, perm)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", output, err)
	}
	defer draft.Discard()
	if err := j.convert(draft, in); err != nil {
		return err
	}
	if !in.isFile() {
		return draft.PublishUnsynced(output, ifExists)
	}
	if j.RemoveInput {
		return j.supersede(in, draft, output, ifExists)
	}
	copyAttributes(draft.Path(), in.info)
	return draft.PublishUnsynced(output, ifExists)
}

// supersede removes the input, once the draft is checked and durable.
func (j *Job) supersede(in input, draft *durable.Draft, output string, ifExists durable.IfExists) error {
	if j.Direction == Compress {
		if err := j.verify(draft.Path(), in); err != nil {
			return fmt.Errorf("it is kept, because the output did not decode to the same bytes: %w", err)
		}
	}
	copyAttributes(draft.Path(), in.info)
	if err := draft.Publish(output, ifExists); err != nil {
		return err
	}
	now, err := os.Stat(in.name)
	if err != nil {
		return err
	}
	if !os.SameFile(now, in.info) || now.Size() != in.info.Size() || !now.ModTime().Equal(in.info.ModTime()) {
		return errors.New("it is kept, because it changed while it was read")
	}
	return j.Disk.Remove(in.name)
}

func (j *Job) verify(path string, original input) error {
	compressed, err := os.Open(path)
	if err != nil {
		return err
	}
	defer compressed.Close()
	comparer := stream.NewComparer(original)
	if err := stream.Decompress(comparer, compressed, j.Codec...); err != nil {
		return err
	}
	return comparer.Result()
}

// copyAttributes gives path the input's owner, mode and time, as far as the user
// and the file system allow. Where they don't, the file stays private.
func copyAttributes(path string, from fs.FileInfo) {
	perm := from.Mode().Perm()
	if stat, ok := from.Sys().(*syscall.Stat_t); ok {
		if os.Lchown(path, -1, int(stat.Gid)) != nil {
			perm &= 0o707 | perm<<3&0o070 // our own group gets no more than everyone
		}
		_ = os.Lchown(path, int(stat.Uid), -1)
	}
	_ = os.Chmod(path, perm)
	_ = os.Chtimes(path, time.Time{}, from.ModTime())
}
