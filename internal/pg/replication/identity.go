package replication

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// Cluster is what never changes about a server's WAL.
type Cluster struct {
	SystemID    uint64
	SegmentSize int64
}

func (c Cluster) String() string {
	return fmt.Sprintf("system identifier %d and segments of %d MiB", c.SystemID, c.SegmentSize>>20)
}

// Identity is a server's cluster, and where its WAL ends.
type Identity struct {
	Cluster
	Timeline uint32
	Position walfile.LSN
}

// Identify asks a server who it is.
func (c *Conn) Identify(ctx context.Context) (Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	system, err := pglogrepl.IdentifySystem(ctx, c.pg)
	if err != nil {
		return Identity{}, fmt.Errorf("IDENTIFY_SYSTEM: %w", err)
	}
	id := Identity{Timeline: uint32(system.Timeline), Position: walfile.LSN(system.XLogPos)}
	if id.SegmentSize, err = c.ShowSize(ctx, "wal_segment_size"); err != nil {
		return id, err
	}
	if id.SystemID, err = strconv.ParseUint(system.SystemID, 10, 64); err != nil || id.Timeline == 0 || !xlog.IsSegmentSize(id.SegmentSize) {
		return id, fmt.Errorf("the server describes itself as %v, with segments of %d bytes, which no PostgreSQL server does", system, id.SegmentSize)
	}
	return id, nil
}

// ShowSize returns a setting such as 16MB in bytes.
func (c *Conn) ShowSize(ctx context.Context, name string) (int64, error) {
	text, err := c.Show(ctx, name)
	if err != nil {
		return 0, err
	}
	digits := strings.TrimRight(text, "kMGTB")
	size, err := strconv.ParseInt(digits, 10, 32)
	shift, known := map[string]int{"": 0, "B": 0, "kB": 10, "MB": 20, "GB": 30, "TB": 40}[text[len(digits):]]
	if err != nil || !known {
		return 0, fmt.Errorf("the server's %s is %q, which is not a size", name, text)
	}
	return size << shift, nil
}

// History returns a timeline's history file, which for timeline 1 is empty.
func (c *Conn) History(ctx context.Context, timeline uint32) (string, error) {
	if timeline == 1 {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	file, err := pglogrepl.TimelineHistory(ctx, c.pg, int32(timeline))
	if err != nil {
		return "", fmt.Errorf("TIMELINE_HISTORY %d: %w", timeline, err)
	}
	return string(file.Content), nil
}
