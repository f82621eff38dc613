package scratch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// A replayed CREATE TABLESPACE empties the original's folder, and no setting moves it. But one with an
// empty location is made inside pg_tblspc. So the server gets copies of those segments, with the location cut off.

const (
	// editedFolder has the copies, each named as its segment without the timeline.
	editedFolder   = "wal"
	timelineDigits = 8
	// serveEdited begins restore_command, which runs in the data directory.
	serveEdited = `f=%f; f=../` + editedFolder + `/${f#????????}; if [ -f "$f" ]; then cp "$f" %p || exit 200; exit 0; fi; `
)

// edit changes one byte of the WAL.
type edit struct {
	at       walfile.LSN
	from, to byte
}

// cutLocation returns the edits that empty a record's location, and make its CRC right.
func cutLocation(record xlog.Record, segmentSize int64) (edits []edit) {
	const locationOffset = 4 // after the OID
	before := record.Encode(nil)
	record.Main = slices.Clone(record.Main)
	record.Main[locationOffset] = 0
	at := walfile.LSN(record.LSN)
	for i, after := range record.Encode(nil) {
		if at == at.SegmentStart(segmentSize) {
			at += xlog.LongHeaderSize
		} else if at%xlog.PageSize == 0 {
			at += xlog.ShortHeaderSize
		}
		if after != before[i] {
			edits = append(edits, edit{at, before[i], after})
		}
		at++
	}
	return edits
}

func (s *Server) confineTablespaces(ctx context.Context, needs restore.Needs) error {
	for _, record := range needs.Tablespaces {
		for _, e := range cutLocation(record, s.Plan.Backup.SegmentSize) {
			if err := s.apply(ctx, needs.Ancestry, e); err != nil {
				return fmt.Errorf("cannot move the tablespace that is created at %s: %w", walfile.LSN(record.LSN), err)
			}
		}
	}
	return nil
}

func (s *Server) apply(ctx context.Context, ancestry walfile.Ancestry, e edit) error {
	segment, err := s.openCopy(ctx, ancestry, e.at)
	if err != nil {
		return err
	}
	defer segment.Close()
	offset, found := int64(e.at)%s.Plan.Backup.SegmentSize, []byte{0}
	if _, err := segment.ReadAt(found, offset); err != nil || found[0] != e.from {
		return cmp.Or(err, errors.New("the WAL has changed since it was read"))
	}
	_, err = segment.WriteAt([]byte{e.to}, offset)
	return err
}

// openCopy opens the file that the server will get for a position. It looks where the server would, and leaves it no other.
func (s *Server) openCopy(ctx context.Context, ancestry walfile.Ancestry, at walfile.LSN) (*os.File, error) {
	size := s.Plan.Backup.SegmentSize
	path := s.folder.path(editedFolder, ancestry.SegmentAt(at, size).Text[timelineDigits:])
	if segment, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
		return segment, nil
	}
	if err := os.MkdirAll(s.folder.path(editedFolder), 0o700); err != nil {
		return nil, err
	}
	err := wal.ErrAbsent
	for n := len(ancestry); n > 0; n-- {
		name := ancestry[:n].SegmentAt(at.SegmentStart(size), size).Text
		if errors.Is(err, wal.ErrAbsent) {
			err = s.archive.Fetch(ctx, name, path, wal.FetchOptions{Spool: s.config.Restore.Spool})
		}
		if own := s.folder.path(dataFolder, "pg_wal", name); errors.Is(err, wal.ErrAbsent) && os.Rename(own, path) == nil {
			err = nil
		} else {
			_ = os.Remove(own) // there is seldom one
		}
	}
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

// readOwnWAL adds the records that the plan has not seen, since only a standby's backup holds them, and not the archive.
func (s *Server) readOwnWAL(ctx context.Context, needs *restore.Needs) error {
	b, from := s.Plan.Backup, max(needs.End, s.Plan.Backup.Start)
	var reader xlog.Reader
	for at := from.SegmentStart(b.SegmentSize); from < b.End && at < b.End; at += walfile.LSN(b.SegmentSize) {
		segment, err := s.openCopy(ctx, needs.Ancestry, at)
		if err != nil {
			return err
		}
		err = readSegment(&reader, segment, func(record *xlog.Record) {
			if lsn := walfile.LSN(record.LSN); lsn >= from && lsn < b.End {
				needs.Add(record)
			}
		})
		if err := cmp.Or(err, segment.Close()); err != nil {
			return err
		}
	}
	return nil
}

func readSegment(reader *xlog.Reader, segment io.Reader, take func(*xlog.Record)) error {
	pages, page := bufio.NewReader(segment), make([]byte, xlog.PageSize)
	for first := true; ; first = false {
		if _, err := io.ReadFull(pages, page); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if head, _ := xlog.ParsePageHeader(page); first {
			reader.Begin(head)
		}
		for record := range reader.Records(page) {
			take(record)
		}
	}
}
