package wal

import (
	"archive/tar"
	"bufio"
	"bytes"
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

// ReadBaseBackup learns where a base backup that another tool took begins. The path is that of
// its folder, of its backup_label or of pg_basebackup's base.tar, compressed or not.
func (a *Archive) ReadBaseBackup(ctx context.Context, path string) (retention.Backup, error) {
	text, err := readLabel(path)
	if err != nil {
		return retention.Backup{}, fmt.Errorf("the base backup %s: %w", path, err)
	}
	label, err := walfile.ParseBackupLabel(text)
	if err != nil {
		return retention.Backup{}, fmt.Errorf("the base backup %s: %w", path, err)
	}
	if control, err := datadir.Dir(path).Control(); err == nil {
		if m, err := a.requireArchive(ctx); err == nil && m.Bound && m.Owner != control.SystemID {
			return retention.Backup{}, fmt.Errorf("the base backup %s is of the cluster with system identifier %d, but the archive belongs to %d", path, control.SystemID, m.Owner)
		}
	}
	return retention.Backup{Name: path, Timeline: label.First.Timeline, Start: label.Start, End: cmp.Or(label.Stop, retention.Unknown)}, nil
}

func readLabel(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		files, err := os.ReadDir(path)
		i := slices.IndexFunc(files, func(f os.DirEntry) bool { return f.Name() == "backup_label" || strings.HasPrefix(f.Name(), "base.tar") })
		if i < 0 {
			return "", cmp.Or(err, errors.New("it has no backup_label and no base.tar; a backup that has been started is one no longer"))
		}
		path = filepath.Join(path, files[i].Name())
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	plain := general.FileFormatOf(path).NewReader(file)
	defer plain.Close()
	content := bufio.NewReader(plain)
	var label io.Reader = content
	if head, _ := content.Peek(262); bytes.HasSuffix(head, []byte("ustar")) {
		if label, err = findInTar(tar.NewReader(content), "backup_label"); err != nil {
			return "", err
		}
	}
	text, err := io.ReadAll(io.LimitReader(label, maxTextSize))
	return string(text), err
}

func findInTar(files *tar.Reader, name string) (io.Reader, error) {
	for {
		header, err := files.Next()
		if err != nil {
			return nil, fmt.Errorf("no %s was found in it: %w", name, err)
		}
		if path.Base(header.Name) == name {
			return files, nil
		}
	}
}
