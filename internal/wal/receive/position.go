package receive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

// ErrGap means that the server has removed WAL that the archive lacks.
var ErrGap = errors.New("there is a gap in the WAL")

func errBehind(server, ours uint32) error {
	return fmt.Errorf("the server is on timeline %d, but WAL of timeline %d has been received; connect to the current primary", server, ours)
}

// plan returns the segment to start with: where the spool ends, or else the
// archive, or else what the server keeps for us.
func (r *receiver) plan(ctx context.Context, c *replication.Conn, server replication.Identity) (walfile.Name, error) {
	spooled, err := r.spool.Segments()
	if err != nil {
		return walfile.Name{}, err
	}
	for _, name := range slices.Backward(spooled) {
		if name.Timeline > server.Timeline {
			return name, errBehind(server.Timeline, name.Timeline)
		}
		if r.ancestry.Index(name.Timeline) >= 0 {
			return r.resume(name)
		}
	}
	size := r.cluster.SegmentSize
	newest, found, err := r.Archive.Newest(ctx, func(name walfile.Name) bool {
		return r.ancestry.Index(name.Timeline) >= 0 && r.ancestry.Owner(name, size) == name
	})
	if err != nil || found {
		return newest.Next(size), err
	}
	return r.oldestOnServer(ctx, c, server)
}

// resume returns the spool's last segment, or the next if that one is whole.
func (r *receiver) resume(last walfile.Name) (walfile.Name, error) {
	held, err := spool.Read(io.Discard, r.spool.Dir, last)
	if err != nil {
		return last, fmt.Errorf("the spool %s: %w; move that segment's folder away, and the server will be asked for it again", r.spool.Dir, err)
	}
	if found := (replication.Cluster{SystemID: held.SystemID, SegmentSize: held.SegmentSize}); held.Size > 0 && found != r.cluster {
		return last, finalError{fmt.Errorf("the spool %s has %s, but the server %s; give each cluster a spool of its own", r.spool.Dir, found, r.cluster)}
	}
	if !held.Complete() {
		return last, nil
	}
	w, err := r.spool.Append(last, held.Header) // which flushes what a killed process left
	if err != nil {
		return last, err
	}
	return last.Next(held.SegmentSize), w.Close()
}

// firstUnfinished returns the oldest segment that must stay in the spool. If a timeline
// begins inside the next segment, that is the parent's segment, which holds the WAL before that point.
func (r *receiver) firstUnfinished() walfile.Name {
	start := r.next.Start(r.cluster.SegmentSize)
	i := r.ancestry.Index(r.next.Timeline)
	for r.ancestry[i].Begin > start {
		i--
	}
	return walfile.SegmentAt(r.ancestry[i].Timeline, start, r.cluster.SegmentSize)
}

func (r *receiver) oldestOnServer(ctx context.Context, c *replication.Conn, server replication.Identity) (walfile.Name, error) {
	position, err := c.SlotPosition(ctx, r.Slot.Name)
	if position == 0 {
		position = server.Position
	}
	return r.ancestry.SegmentAt(position, r.cluster.SegmentSize), err
}

// passRemoved moves on from a segment that the server no longer has, if
// archive_command has stored it or a later timeline holds its WAL.
func (r *receiver) passRemoved(ctx context.Context, c *replication.Conn, server replication.Identity, cause error) error {
	size := r.cluster.SegmentSize
	next := r.ancestry.Owner(r.next, size)
	for {
		has, err := r.Archive.Has(ctx, next)
		if err != nil {
			return err
		}
		if !has {
			break
		}
		next = r.ancestry.Owner(next.Next(size), size)
	}
	if next != r.next {
		r.next = next
		return nil
	}
	gap := fmt.Errorf("the archive lacks %s, and the server has removed it (%w)", next.Text, cause)
	if !r.AcceptGap {
		return finalError{fmt.Errorf("%w: %w", ErrGap, gap)}
	}
	resumed, err := r.oldestOnServer(ctx, c, server)
	if err != nil {
		return err
	}
	if resumed.Place <= next.Place { // the slot claims what is gone
		resumed = r.ancestry.SegmentAt(server.Position, size)
	}
	if resumed.Place <= next.Place {
		return gap
	}
	r.Log.Error("going on after a gap, which no recovery can pass; take a new base backup", "cause", gap, "next", resumed.Text)
	r.next = resumed
	return nil
}

func sectionOf(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}
