package wal

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

const labelFile = "backup_label"

// ReadBaseBackup learns where a base backup that another tool took begins. The path is that of
// its folder, of its backup_label or of pg_basebackup's base.tar, compressed or not.
func (a *Archive) ReadBaseBackup(ctx context.Context, path string) (retention.Backup, error) {
	files, err := readLabelAndControl(path)
	var label walfile.BackupLabel
	if err == nil {
		label, err = walfile.ParseBackupLabel(string(files[labelFile]))
	}
	if err != nil {
		return retention.Backup{}, fmt.Errorf("the base backup %s: %w", path, err)
	}
	if control, err := datadir.ParseControl(files[datadir.ControlPath]); err == nil {
		if m, err := a.requireArchive(ctx); err == nil && m.Bound && m.Owner != control.SystemID {
			return retention.Backup{}, fmt.Errorf("the base backup %s is of the cluster with system identifier %d, but the archive belongs to %d", path, control.SystemID, m.Owner)
		}
	}
	return retention.Backup{Name: path, Timeline: label.First.Timeline, Start: label.Start, End: cmp.Or(label.Stop, retention.Unknown)}, nil
}

// readLabelAndControl returns those two files by their paths in a data directory. The second may be missing.
func readLabelAndControl(path string) (files map[string][]byte, _ error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		inside, err := os.ReadDir(path)
		i := slices.IndexFunc(inside, func(f os.DirEntry) bool { return f.Name() == labelFile || strings.HasPrefix(f.Name(), "base.tar") })
		if i < 0 {
			return nil, cmp.Or(err, errors.New("it has no backup_label and no base.tar; a backup that has been started is one no longer"))
		}
		path = filepath.Join(path, inside[i].Name())
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if name := filepath.Base(path); !strings.Contains(name, ".tar") {
		label, err := io.ReadAll(io.LimitReader(file, maxTextSize))
		control, _ := os.ReadFile(filepath.Join(filepath.Dir(path), datadir.ControlPath))
		return map[string][]byte{labelFile: label, datadir.ControlPath: control}, err
	}
	format := general.FileFormatOf(path)
	if format == general.FilePlain {
		return readFromTar(file) // which can seek
	}
	plain := format.NewReader(file)
	defer plain.Close()
	return readFromTar(plain)
}

// readFromTar reads to the end, since pg_control comes last.
func readFromTar(content io.Reader) (map[string][]byte, error) {
	found := map[string][]byte{}
	for files := tar.NewReader(content); len(found) < 2; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if name := path.Clean(header.Name); name == labelFile || name == datadir.ControlPath {
			if found[name], err = io.ReadAll(io.LimitReader(files, maxTextSize)); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}
