package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// The mistakes in Options.DataDir.
var (
	ErrNotDataDir  = errors.New("is not a data directory that this user can read")
	ErrOtherServer = errors.New("is not the data directory of the server that the connection reaches")
)

// folder reads a cluster from its data directory, while one session holds the backup open.
type folder struct {
	*Source
	dir           datadir.Dir
	versionFolder string // what this cluster owns in each tablespace
	began         Start
}

func (s *Source) openFolder(ctx context.Context) error {
	dir, ok := datadir.At(s.options.DataDir)
	if !ok {
		return fmt.Errorf("%s %w", s.options.DataDir, ErrNotDataDir)
	}
	f := &folder{Source: s, dir: dir}
	s.method = f
	content, _, err := f.readControl()
	if err != nil {
		return err
	}
	if err := s.connect(ctx, true, s.logNotice); err != nil {
		return err
	}
	const catalogVersionOffset = 12
	f.versionFolder = fmt.Sprintf("PG_%d_%d", s.Cluster.Major, binary.LittleEndian.Uint32(content[catalogVersionOffset:]))
	if err := f.checkPrivileges(ctx); err != nil {
		return err
	}
	return f.proveSameServer(ctx)
}

// readControl tries for a while, because the server rewrites the file in place.
func (f *folder) readControl() (content []byte, control datadir.Control, err error) {
	for range 100 {
		if content, err = os.ReadFile(f.dir.Path(datadir.ControlPath)); err != nil {
			break
		}
		if control, err = datadir.ParseControl(content); err == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return content, control, err
}

// row runs a query that gives one row.
func (f *folder) row(ctx context.Context, sql string, arguments ...string) ([]string, error) {
	rows, err := f.conn.Query(ctx, sql, arguments...)
	if err != nil || len(rows) != 1 {
		return nil, cmp.Or(err, fmt.Errorf("%s gave %d rows", sql, len(rows)))
	}
	return rows[0], nil
}

func (f *folder) checkPrivileges(ctx context.Context) error {
	start, stop := "pg_backup_start(text, boolean)", "pg_backup_stop(boolean)"
	if f.Cluster.Major < 15 {
		start, stop = "pg_start_backup(text, boolean, boolean)", "pg_stop_backup(boolean, boolean)"
	}
	row, err := f.row(ctx, `SELECT has_function_privilege($1::text, 'execute') AND has_function_privilege($2::text, 'execute'),
		quote_ident(current_user), current_database()`, start, stop)
	if err != nil || row[0] == "t" {
		return err
	}
	return fmt.Errorf("the role may not start a backup; in the database %s, run GRANT EXECUTE ON FUNCTION %s, %s TO %s", row[2], start, stop, row[1])
}

// proveSameServer has the server spill random text to a temporary file, and looks for it in the folder.
// No file of the cluster could prove as much: a standby has the same identifier, and a snapshot even the same postmaster.pid.
func (f *folder) proveSameServer(ctx context.Context) error {
	// This is refused only where the database has another tablespace, and the role may not use this one.
	_, tablespaceErr := f.conn.Query(ctx, "SET temp_tablespaces = pg_default")
	pid, err := f.row(ctx, "SELECT pg_backend_pid(), set_config('work_mem', '64kB', false)")
	if err != nil {
		return err
	}
	text := rand.Text()
	if _, err := f.conn.Query(ctx, "DECLARE proof CURSOR WITH HOLD FOR SELECT '"+text+"' FROM generate_series(1, 4000)"); err != nil {
		return fmt.Errorf("a temporary file is to show that the data directory is this server's: %w", err)
	}
	const temporary = "base/pgsql_tmp/"
	files, listErr := os.ReadDir(f.dir.Path(temporary))
	found := slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		if !strings.HasPrefix(file.Name(), "pgsql_tmp"+pid[0]+".") {
			return false
		}
		content, _ := os.ReadFile(f.dir.Path(temporary + file.Name())) // it proves nothing if it cannot be read
		return bytes.Contains(content, []byte(text))
	})
	switch _, err := f.conn.Query(ctx, "CLOSE proof"); {
	case err != nil, found:
		return err
	case listErr != nil && !errors.Is(listErr, fs.ErrNotExist):
		return listErr
	case tablespaceErr != nil:
		return fmt.Errorf("cannot tell whether %s is this server's; connect to a database in the default tablespace: %w", f.dir, tablespaceErr)
	}
	return fmt.Errorf("%s %w", f.dir, ErrOtherServer)
}

func (f *folder) start(ctx context.Context) (Start, error) {
	sql := "SELECT pg_backup_start($1, $2)"
	if f.Cluster.Major < 15 {
		sql = "SELECT pg_start_backup($1, $2, false)"
	}
	row, err := f.row(ctx, sql, f.options.Label, strconv.FormatBool(f.options.Fast))
	if err != nil {
		return Start{}, err
	}
	if f.began.LSN, err = walfile.ParseLSN(row[0]); err != nil {
		return Start{}, err
	}
	if err := cmp.Or(f.readTablespaces(), f.locate(ctx)); err != nil {
		return Start{}, err
	}
	f.began.Timeline = f.timelineAt(f.began.LSN)
	err = f.walk("", func(_ string, info fs.FileInfo) error {
		if info.Mode().IsRegular() {
			f.began.EstimatedBytes += info.Size()
		}
		return ctx.Err()
	})
	return f.began, err
}

// readTablespaces comes straight after the server has read them for its tablespace_map, and keeps the same order.
func (f *folder) readTablespaces() error {
	return f.eachName(tablespaceLinks, func(name string) error {
		oid, parseErr := strconv.ParseUint(path.Base(name), 10, 32)
		location, err := os.Readlink(f.dir.Path(name))
		if parseErr != nil || err != nil {
			return nil //nolint:nilerr // it is no link to a tablespace, or else stop notices
		}
		f.began.Tablespaces = append(f.began.Tablespaces, Tablespace{uint32(oid), location})
		return f.checkReachable(name, location)
	})
}

// checkReachable tells a tablespace that is not mounted here from one that is being dropped, whose link goes a moment later.
func (f *folder) checkReachable(link, location string) (err error) {
	for range 100 {
		if _, err = os.Stat(f.dir.Path(link + "/" + f.versionFolder)); err == nil || !f.dir.Has(link) {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("the tablespace at %s cannot be read from here; check that it is mounted: %w", location, err)
}

// watchInterval is how often a listing makes sure that the session, and so the backup, still exists.
const watchInterval = time.Second

func (f *folder) list(ctx context.Context, visit func(File) error) error {
	watched := time.Now()
	return f.walk("", func(name string, info fs.FileInfo) error {
		if time.Since(watched) > watchInterval {
			if _, err := f.conn.Query(ctx, "SELECT"); err != nil {
				return fmt.Errorf("the connection is lost, and with it the backup: %w", err)
			}
			watched = time.Now()
		}
		file := File{Path: name, ModTime: info.ModTime()}
		switch {
		case info.IsDir() || isEmptied(name) && info.Mode()&fs.ModeSymlink != 0:
			if file.Kind = Folder; name == "pg_wal" {
				return f.visitWALFolders(file, visit)
			}
			return visit(file)
		case !info.Mode().IsRegular():
			return f.skipSpecial(name)
		}
		file.Size, file.folder = info.Size(), f
		if mustBeWhole(name, file.Size) {
			var err error
			if file.content, err = os.ReadFile(f.dir.Path(name)); err != nil {
				return unlessVanished(err)
			}
			file.Size = int64(len(file.content))
		}
		return visit(file)
	})
}

// visitWALFolders adds the folders that the server's own backup has.
func (f *folder) visitWALFolders(wal File, visit func(File) error) error {
	names := []string{"pg_wal", "pg_wal/archive_status"}
	if f.Cluster.Major >= 17 {
		names = append(names, "pg_wal/summaries")
	}
	for _, wal.Path = range names {
		if err := visit(wal); err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) stop(ctx context.Context) (end End, err error) {
	// A standby's copy is consistent at the point that this file names, which must not lie after the backup's end.
	if end.Control, _, err = f.readControl(); err != nil {
		return end, err
	}
	function := "pg_backup_stop(false)"
	if f.Cluster.Major < 15 {
		function = "pg_stop_backup(false, false)"
	}
	row, err := f.row(ctx, "SELECT lsn, labelfile, spcmapfile, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint FROM "+function)
	if err != nil {
		return end, err
	}
	end.Label, end.TablespaceMap = row[1], row[2]
	end.LSN, err = walfile.ParseLSN(row[0])
	microseconds, timeErr := strconv.ParseInt(row[3], 10, 64)
	label, labelErr := walfile.ParseBackupLabel(end.Label)
	if err := cmp.Or(err, timeErr, labelErr, f.locate(ctx)); err != nil {
		return end, err
	}
	end.Time, end.Timeline = time.UnixMicro(microseconds), max(f.timelineAt(end.LSN-1), f.began.Timeline)
	sortedLines := func(text string) []string { return slices.Sorted(strings.Lines(text)) }
	if label.First.Timeline != f.began.Timeline ||
		!slices.Equal(sortedLines(end.TablespaceMap), sortedLines(tablespaceMap(f.began.Tablespaces, f.Cluster.Major))) {
		return end, errors.New("the timeline or the tablespaces changed just as the backup began; take it again")
	}
	return end, nil
}
