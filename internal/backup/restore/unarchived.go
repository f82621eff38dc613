package restore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// This file spares the destination's segments that may hold the only copy of commits.
// A server that has crashed leaves such segments, and the recovery replays them after the archive's.

// findUnarchivedWAL fills p.keptWAL and p.readyWAL.
func (p *Plan) findUnarchivedWAL(ctx context.Context) error {
	if !p.reuses {
		return nil
	}
	p.keptWAL = map[string]bool{}
	var kept, dropped []string
	files, _ := os.ReadDir(p.Dir + "/pg_wal") // an interrupted restore may have made none
	for _, file := range files {
		name, err := walfile.Parse(file.Name())
		if err == nil && name.Kind == walfile.History {
			if err := p.checkOwnTimeline(ctx, name); err != nil {
				return err
			}
		}
		if err != nil || name.Kind != walfile.Segment {
			continue
		}
		segment, ready := "pg_wal/"+name.Text, "pg_wal/archive_status/"+name.Text+".ready"
		onPath, isReady := p.isOnPath(name), datadir.Dir(p.Dir).Has(ready)
		if !onPath && !isReady {
			continue
		}
		if has, err := p.wal.Has(ctx, name); err != nil {
			return err
		} else if has {
			continue
		}
		switch shorter, err := p.isShortOfBackup(ctx, name); {
		case err != nil:
			return err
		case shorter:
		case onPath:
			kept, p.keptWAL[segment], p.keptWAL[ready] = append(kept, name.Text), true, true
			if isReady {
				p.readyWAL = append(p.readyWAL, name)
			}
		default:
			dropped = append(dropped, name.Text)
		}
	}
	if len(kept) > 0 {
		p.warn("pg_wal keeps what the archive lacks, %s to %s; a recovery that gets there replays that too", kept[0], kept[len(kept)-1])
	}
	if len(kept) > len(p.readyWAL) && p.Mode == Trial {
		p.warn("a trial uses up %s and archives nothing, so copy that file elsewhere first, or restore with --takeover", kept[len(kept)-1])
	}
	if len(dropped) > 0 {
		p.warn("pg_wal loses what was waiting to be archived and is not on this recovery's path, %s to %s", dropped[0], dropped[len(dropped)-1])
	}
	return nil
}

// ErrUnarchivedTimeline means that the destination was promoted to be a primary, and has all its commits since to itself.
var ErrUnarchivedTimeline = errors.New("has the only copy of a timeline that was waiting to be archived")

// checkOwnTimeline is for a history file in the destination.
func (p *Plan) checkOwnTimeline(ctx context.Context, history walfile.Name) error {
	if has, err := p.wal.Has(ctx, history); has || err != nil {
		return err
	}
	if mark := "pg_wal/archive_status/" + history.Text + ".ready"; datadir.Dir(p.Dir).Has(mark) {
		return fmt.Errorf("%s %w, as %s shows", p.Dir, ErrUnarchivedTimeline, mark)
	}
	p.warn("the destination loses its timeline %d, which the archive lacks, with all that only it has", history.Timeline)
	return nil
}

// archiveReadyWAL does what the crashed server had yet to do. The recovery would replay these
// segments and then remove them unarchived, which would leave a gap after every backup.
func (p *Plan) archiveReadyWAL(ctx context.Context) error {
	for _, name := range p.readyWAL {
		path := p.Dir + "/pg_wal/" + name.Text
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		err = p.wal.Put(ctx, name, io.NewSectionReader(file, 0, p.Backup.SegmentSize))
		if _ = file.Close(); err != nil { // it was only read
			return fmt.Errorf("%s waits to be archived: %w; push it first, or remove its mark in archive_status to leave a gap in the archive", path, err)
		}
		p.log.Info("archived what the stopped server had not", "file", name.Text)
	}
	return nil
}

// isShortOfBackup reports whether a standby's backup holds a segment itself, with WAL that the destination's lacks.
func (p *Plan) isShortOfBackup(ctx context.Context, name walfile.Name) (bool, error) {
	i := slices.IndexFunc(p.files, func(f *manifest.File) bool { return f.Path == "pg_wal/"+name.Text })
	if i < 0 {
		return false, nil
	}
	file, err := os.Open(p.Dir + "/pg_wal/" + name.Text)
	if err != nil {
		return false, err
	}
	defer file.Close()
	c := &prefixCheck{file: file, length: int64(p.Backup.End - p.Backup.OwnWAL)}
	err = p.backup.Read(ctx, p.files[i:i+1], c)
	return c.differs.Load(), err
}

// prefixCheck is a backup.Destination that compares the first bytes of a file.
type prefixCheck struct {
	file    *os.File
	length  int64
	differs atomic.Bool
}

func (c *prefixCheck) Has(e backup.Extent, _ []byte) bool { return e.Offset() >= c.length }

func (c *prefixCheck) Write(e backup.Extent, content []byte) error {
	content = content[:min(int64(len(content)), c.length-e.Offset())]
	there, err := io.ReadAll(io.NewSectionReader(c.file, e.Offset(), int64(len(content))))
	if !bytes.Equal(there, content) {
		c.differs.Store(true)
	}
	return err
}

// isOnPath reports whether a file in the destination's pg_wal holds WAL that the recovery would ask for.
func (p *Plan) isOnPath(name walfile.Name) bool {
	size := p.Backup.SegmentSize
	if name.Start(size) < p.Backup.Start.SegmentStart(size) || p.ancestry.SegmentAt(name.Start(size), size) != name {
		return false
	}
	// A trial has a timeline of its own, whose number the real one may have taken since.
	if i := p.ancestry.Index(name.Timeline); i > 0 {
		text, err := os.ReadFile(p.Dir + "/pg_wal/" + walfile.HistoryOf(name.Timeline).Text)
		if own, _ := walfile.ParseHistory(name.Timeline, string(text)); err == nil && (len(own) != i+1 || !slices.Equal(own[:i], p.ancestry[:i])) {
			return false
		}
	}
	file, err := os.Open(p.Dir + "/pg_wal/" + name.Text)
	if err != nil {
		return false
	}
	defer file.Close()
	first, _ := io.ReadAll(io.LimitReader(file, xlog.LongHeaderSize))
	head, _ := xlog.ParsePageHeader(first)
	return head.SystemID == p.Backup.SystemID && walfile.LSN(head.LSN) == name.Start(size) // or it only waits to be reused
}
