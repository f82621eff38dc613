package source

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// stream reads a cluster with BASE_BACKUP.
type stream struct {
	*Source
	backup  *replication.BaseBackup
	archive replication.Archive // that is being read
	end     End                 // as far as it is known
	lacking error               // the server has left out something that is needed
}

func (s *Source) openStream(ctx context.Context) error {
	st := &stream{Source: s}
	s.method = st
	return s.connect(ctx, false, st.onNotice)
}

// isRepeatingTotal reports whether a warning only counts a file's bad pages, all of which the server has named: it
// names up to five. In any language, such a warning has one number beside the file's path.
func isRepeatingTotal(message string) bool {
	numbers := slices.DeleteFunc(strings.Fields(message), func(word string) bool {
		return strings.Contains(word, "/") || !strings.ContainsAny(word, "0123456789")
	})
	return len(numbers) == 1 && len(numbers[0]) == 1 && numbers[0] <= "5"
}

// onNotice goes by the function that raised a warning, because the text may be translated.
func (s *stream) onNotice(notice *pgconn.Notice) {
	switch notice.Routine {
	case "sendFile", "read_file_data_into_buffer":
		if !isRepeatingTotal(notice.Message) {
			s.badPages.add(notice.Message)
		}
		return
	case "sendDir":
		if s.backup == nil { // it is only making its estimate, and will warn again
			return
		}
		root := cmp.Or(s.archive.Location, ".") + "/"
		if _, quoted, found := strings.Cut(notice.Message, root); found {
			name := quoted[:strings.IndexAny(quoted+`"`, `"»«”`)]
			s.lacking = cmp.Or(s.lacking, s.skipSpecial(s.pathOf(strings.TrimSpace(name))))
			return
		}
	}
	s.logNotice(notice)
}

func (s *stream) locate(ctx context.Context) error {
	id, err := s.conn.Identify(ctx)
	if err != nil {
		return err
	}
	c := &s.Cluster
	if id.Timeline != c.Timeline {
		s.history, s.historyErr = s.conn.History(ctx, id.Timeline)
	}
	c.SystemID, c.Timeline, c.Position = id.SystemID, id.Timeline, id.Position
	c.Standby, err = s.conn.IsStandby(ctx)
	return err
}

func (s *stream) start(ctx context.Context) (start Start, err error) {
	if s.backup, err = s.conn.StartBaseBackup(ctx, s.options.Label, s.options.Fast); err != nil {
		return start, err
	}
	start.LSN, start.Timeline = s.backup.Start.LSN, s.backup.Start.Timeline
	for _, a := range s.backup.Archives {
		start.EstimatedBytes += a.EstimatedBytes
		if a.OID != 0 && a.Location != tablespacePath(a.OID) {
			start.Tablespaces = append(start.Tablespaces, Tablespace{a.OID, a.Location})
		}
	}
	s.end.TablespaceMap = tablespaceMap(start.Tablespaces, s.Cluster.Major)
	return start, nil
}

func (s *stream) list(ctx context.Context, visit func(File) error) (err error) {
	defer s.backup.Watch(ctx)()
	// The tablespaces come before the data directory, and so before the folder that holds them.
	if err := visit(File{Path: tablespaceLinks, Kind: Folder}); err != nil {
		return err
	}
	for {
		if s.archive, err = s.backup.NextArchive(); err == io.EOF { //nolint:errorlint // a wrapped one is a lost connection
			return s.lacking
		} else if err != nil {
			return err
		}
		if s.archive.OID != 0 {
			if err := visit(File{Path: tablespacePath(s.archive.OID), Kind: Folder}); err != nil {
				return err
			}
		}
		if err := s.listArchive(visit); err != nil {
			return err
		}
	}
}

// pathOf places a name from the current archive in the data directory.
func (s *stream) pathOf(name string) string {
	if s.archive.OID != 0 {
		return path.Join(tablespacePath(s.archive.OID), name)
	}
	return path.Clean(name)
}

func (s *stream) listArchive(visit func(File) error) error {
	files := tar.NewReader(s.backup)
	for s.lacking == nil {
		header, err := files.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a lost connection
			return nil
		} else if err != nil {
			return err
		}
		f := File{Path: s.pathOf(header.Name), ModTime: header.ModTime}
		switch {
		case !filepath.IsLocal(header.Name) || path.Clean(header.Name) == ".":
			err = fmt.Errorf("the server sent a file named %q, which is not inside the cluster", header.Name)
		case f.Path == "backup_label":
			var label []byte
			label, err = io.ReadAll(io.LimitReader(files, maxSmallFile))
			s.end.Label = string(label)
		case f.Path == datadir.ControlPath:
			s.end.Control, err = io.ReadAll(io.LimitReader(files, maxSmallFile))
		case isLeftOut(f.Path), f.Path == tablespaceLinks, s.isSentApart(f.Path), header.Typeflag == tar.TypeSymlink && path.Dir(f.Path) == tablespaceLinks:
		case header.Typeflag == tar.TypeDir:
			f.Kind = Folder
			err = visit(f)
		case header.Typeflag == tar.TypeReg:
			f.Size, f.Reader = header.Size, files
			err = visit(f)
		default:
			err = s.skipSpecial(f.Path)
		}
		if err != nil {
			return err
		}
	}
	return s.lacking
}

// isSentApart is true for the folder of an in-place tablespace that has had an archive of its own.
func (s *stream) isSentApart(name string) bool {
	return path.Dir(name) == tablespaceLinks &&
		slices.ContainsFunc(s.backup.Archives, func(a replication.Archive) bool { return name == tablespacePath(a.OID) })
}

func (s *stream) stop(ctx context.Context) (End, error) {
	point, badChecksums, err := s.backup.Finish(ctx)
	if err != nil {
		return End{}, err
	}
	if badChecksums && len(s.badPages.list()) == 0 {
		s.badPages.add("the server found bad page checksums; its log names the pages")
	}
	s.end.LSN, s.end.Timeline = point.LSN, point.Timeline
	if label, err := walfile.ParseBackupLabel(s.end.Label); err != nil || label.Start != s.backup.Start.LSN {
		return End{}, errors.New("the server sent no backup_label for this backup")
	}
	if _, err := datadir.ParseControl(s.end.Control); err != nil {
		return End{}, fmt.Errorf("%w; take the backup again", err)
	}
	// The backup is whole. It is not to be lost for want of the server's clock.
	if err = s.locate(ctx); err == nil {
		s.end.Time, err = s.conn.Clock(ctx, replication.Point{LSN: s.Cluster.Position, Timeline: s.Cluster.Timeline})
	}
	if err != nil {
		s.options.Log.Warn("dating the backup by this machine's clock", "cause", err)
		s.end.Time = time.Now()
	}
	return s.end, ctx.Err()
}

func (s *stream) copyWAL(ctx context.Context, timeline uint32, from, to walfile.LSN, dst io.Writer) error {
	return s.conn.CopyWAL(ctx, timeline, from, to, dst)
}
