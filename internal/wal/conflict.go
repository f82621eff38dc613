package wal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// ErrConflict means that the archive holds other content under a name.
var ErrConflict = errors.New("is archived already")

// reconcile decides about a file that differs from the stored one. It returns nil if no
// recovery could tell, once the archive has all that src holds.
//
// A timeline's last segment is unfinished. Each server that has it offers it with its own stale
// bytes after the last record, a standby that was behind offers it with fewer records, and a
// primary that has been rewound offers it with records that the next timeline has left behind.
func (p pusher) reconcile(ctx context.Context, src *source, stored index.Entry, difference error) error {
	conflict := fmt.Errorf("%s %w and %w; the stored copy is kept: find out whether two servers write to this archive",
		src.name.Text, ErrConflict, difference)
	var content spill.Buffer
	defer content.Close()
	// This also tells a damaged copy from a different one.
	old, err := p.load(ctx, &content, stored, p.markers)
	if err != nil && !seal.IsKeyError(err) {
		return err
	}
	if !src.name.HoldsWAL() {
		return conflict
	}
	offered, err := xlog.Measure(src.Open())
	if err != nil {
		return err
	}
	// No recovery asks for a .partial file, and one along the next timeline takes this segment from that.
	fork, isLast := endOfTimelineIn(src, offered)
	isSpare := isLast || src.name.Kind != walfile.Segment
	if offered.Size <= xlog.LongHeaderSize || offered.Ending != xlog.Unfinished && (!isSpare || offered.Ending != xlog.Whole) {
		return conflict
	}
	if old != nil {
		held, err := xlog.Measure(old.Open())
		if err != nil {
			return err
		}
		common := min(offered.Size, held.Size)
		switch alike := beginAlike(src, old, common); {
		case held.Ending == xlog.Damaged || !alike && (!isLast || !beginAlike(src, old, min(common, fork))):
			return conflict
		case alike && offered.Ending == xlog.Unfinished && offered.Size <= held.Size && (isSpare || held.Ending == xlog.Unfinished):
			p.core.Log.Info("the archive has all records of this unfinished segment, from another server", "file", src.name.Text)
			return nil
		}
	}
	if !isSpare {
		return conflict
	}
	return p.keepVariant(ctx, src)
}

func beginAlike(a, b *source, size int64) bool {
	comparer := stream.NewComparer(io.NewSectionReader(a.Open(), 0, size))
	_, err := io.CopyN(comparer, b.Open(), size)
	return err == nil && comparer.Result() == nil
}

// endOfTimelineIn returns the offset at which a history file beside src says that its timeline
// was left, if that is in src. It asks the server's own copies, which need no private key.
func endOfTimelineIn(src *source, extent xlog.Extent) (offset int64, found bool) {
	if src.walDir == "" {
		return 0, false
	}
	files, _ := os.ReadDir(src.walDir) // with no history there is no proof
	start := src.name.Start(src.Size())
	for _, file := range files {
		name, err := walfile.Parse(file.Name())
		if err != nil || name.Kind != walfile.History || name.Timeline <= src.name.Timeline {
			continue
		}
		text, _ := os.ReadFile(src.walDir + "/" + name.Text)
		ancestry, _ := walfile.ParseHistory(name.Timeline, string(text))
		// A segment after the fork can hold the beginning of a record that was never finished.
		if i := ancestry.Index(src.name.Timeline); i >= 0 && ancestry[i].End < start+walfile.LSN(src.Size()) && (ancestry[i].End >= start || extent.Records == 0) {
			offset, found = max(offset, int64(max(ancestry[i].End, start)-start)), true
		}
	}
	return offset, found
}

// keepVariant stores src beside the file that has its name.
func (p pusher) keepVariant(ctx context.Context, src *source) error {
	digest := sha256.New()
	if _, err := io.Copy(digest, src.Open()); err != nil {
		return err
	}
	e := index.Variant(src.name, hex.EncodeToString(digest.Sum(nil)[:20]), p.form())
	if err := p.commitAs(ctx, e, p.markers.Layout, src, time.Time{}); err != nil {
		return err
	}
	p.core.Log.Warn("another server has archived its own version of this unfinished segment; both are kept", "file", src.name.Text, "as", e.Object)
	return nil
}

// commitAs stores src as an entry, or makes sure that the entry holds exactly src. The zero time stands for now.
func (a *Archive) commitAs(ctx context.Context, e index.Entry, layout archive.Layout, src *source, stored time.Time) error {
	err := a.core.PutOnce(ctx, e.Object, e.Form, layout, src.Content, stored)
	if errors.Is(err, stream.ErrDiffers) {
		return fmt.Errorf("%s %w as %s, and %w; find out which is right, and remove the other", src.name.Text, ErrConflict, e.Object, err)
	}
	return err
}
