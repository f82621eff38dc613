package demo

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// Backup is one backup of the demo, which has been restored and compared.
type Backup struct {
	// DeletedRows is the change since the backup before.
	DeletedRows int `json:"deleted_rows"`
	// ChangedBytes is that of the pages which that backup lacks, and ZstdBytes what zstd makes of them.
	ChangedBytes int64 `json:"changed_bytes"`
	ZstdBytes    int64 `json:"zstd_bytes"`
	StoredBytes  int64 `json:"stored_bytes"`
}

// deleteEvery makes the change 2% of the rows.
const deleteEvery = 50

func (r *Report) backUpTwice(ctx context.Context, segment []byte, backups *backup.Archive) error {
	first := clusterOf(segment)
	second, deleted := first.withRowsDeleted(deleteEvery)
	r.Backups = []Backup{{}, {DeletedRows: deleted}}
	return cmp.Or(r.Backups[0].take(ctx, backups, first, nil), r.Backups[1].take(ctx, backups, second, first))
}

func (b *Backup) take(ctx context.Context, backups *backup.Archive, files, before cluster) error {
	w, err := backups.Begin(ctx, backup.Options{})
	if err != nil {
		return err
	}
	defer w.Abandon()
	var changed, compressed bytes.Buffer
	for _, path := range slices.Sorted(maps.Keys(files)) {
		content, old := files[path], before[path]
		for at := 0; at < len(content); at += page.Size {
			if at >= len(old) || !bytes.Equal(content[at:at+page.Size], old[at:at+page.Size]) {
				changed.Write(content[at : at+page.Size])
			}
		}
		err = cmp.Or(err, w.Add(backup.InputOf(path, manifest.Regular, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))))
	}
	b.ChangedBytes = int64(changed.Len())
	if err = cmp.Or(err, stream.CompressAs(general.FileZstd, &compressed, &changed)); err != nil {
		return err
	}
	// With no server there is no WAL to recover with, and these positions stand for none.
	summary, err := w.Finish(manifest.Facts{SegmentSize: xlog.MinSegmentSize, StartTimeline: 1, EndTimeline: 1, End: 1}, &manifest.Root{})
	if err != nil {
		return err
	}
	b.ZstdBytes, b.StoredBytes = int64(compressed.Len()), summary.StoredBytes
	return cmp.Or(backups.Publish(ctx, summary, false), compare(ctx, backups, summary, files))
}

func compare(ctx context.Context, backups *backup.Archive, summary *manifest.Summary, want cluster) error {
	stored, err := backups.Open(ctx, summary)
	if err != nil {
		return err
	}
	files, err := stored.Files(ctx)
	restored := cluster{}
	for _, f := range files {
		restored[f.Path] = make([]byte, f.Size)
	}
	if err = cmp.Or(err, stored.Read(ctx, files, restored)); err == nil && !maps.EqualFunc(restored, want, bytes.Equal) {
		err = stream.ErrDiffers
	}
	return err
}
