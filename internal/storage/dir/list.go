package dir

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"iter"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/storage"
)

func (s *store) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		if err := s.list(ctx, prefix, after, func(o storage.Object) bool { return yield(o, nil) }); err != nil {
			yield(storage.Object{}, err)
		}
	}
}

func (s *store) list(ctx context.Context, prefix, after string, yield func(storage.Object) bool) error {
	folder, start, err := storage.SplitPrefix(prefix)
	if err != nil {
		return err
	}
	afterInFolder, ok := strings.CutPrefix(after, folder)
	if !ok {
		afterInFolder = ""
	}
	err = readFolder(ctx, s.Path(folder), func(base []byte, kind uint8) bool {
		if len(base) < len(start) || string(base[:len(start)]) != start ||
			kind == unix.DT_REG && string(base) <= afterInFolder || string(base) < afterInFolder[:min(len(base), len(afterInFolder))] {
			return true
		}
		object := s.entry(folder+string(base), kind)
		return object.Name == workFolder || !object.SortsAfter(after) || yield(object)
	})
	if err = s.explainMissing(strings.TrimSuffix(folder, "/"), err); errors.Is(err, storage.ErrNotFound) {
		return nil
	}
	return err
}

func (s *store) entry(name string, kind uint8) storage.Object {
	isFolder := kind == unix.DT_DIR
	if kind == unix.DT_LNK || kind == unix.DT_UNKNOWN {
		info, err := os.Stat(s.Path(name))
		isFolder = err == nil && info.IsDir()
	}
	return storage.Object{Name: name, Folder: isFolder, Stat: func() (storage.Info, error) {
		info, err := os.Stat(s.Path(name))
		if err != nil {
			return storage.Info{}, s.explainMissing(name, err)
		}
		return storage.Info{Size: info.Size(), Stored: info.ModTime()}, nil
	}}
}

// readFolder calls visit with each entry's name and DT_ type until it returns false. The name is
// valid during the call only. Package os would allocate for each of a million names.
func readFolder(ctx context.Context, path string, visit func(name []byte, kind uint8) bool) error {
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	const (
		lengthAt = unsafe.Offsetof(unix.Dirent{}.Reclen)
		kindAt   = unsafe.Offsetof(unix.Dirent{}.Type)
		nameAt   = unsafe.Offsetof(unix.Dirent{}.Name)
	)
	buffer := make([]byte, 32<<10)
	for ctx.Err() == nil {
		n, err := unix.ReadDirent(int(folder.Fd()), buffer)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return &fs.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return nil
		}
		for rest := buffer[:n]; len(rest) > 0; {
			record := rest[:binary.NativeEndian.Uint16(rest[lengthAt:])]
			rest = rest[len(record):]
			name, _, _ := bytes.Cut(record[nameAt:], []byte{0})
			if string(name) != "." && string(name) != ".." && !visit(name, record[kindAt]) {
				return nil
			}
		}
	}
	return context.Cause(ctx)
}
