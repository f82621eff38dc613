package backup

import (
	"context"
	"sync"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/wal/events"
)

// Catalogs lists the backups for those who want the names in them. One that cannot be listed is logged, and left out.
func (a *Archive) Catalogs(ctx context.Context) (all []events.Backup, _ error) {
	listed, unlisted, err := a.List(ctx)
	for _, cause := range unlisted {
		a.core.Log.Warn("leaving out a backup", "cause", cause)
	}
	for _, l := range listed {
		all = append(all, events.Backup{
			Backup: l.Retained(), Major: l.Major, SystemID: l.SystemID, SegmentSize: l.SegmentSize,
			Open: func(ctx context.Context) (catalog.Files, error) { return a.openFiles(ctx, l.Summary) },
		})
	}
	return all, err
}

// filesByPath is a backup as catalog.Files.
type filesByPath struct {
	backup *Backup
	paths  []string
	files  map[string]*manifest.File
}

func (a *Archive) openFiles(ctx context.Context, summary *manifest.Summary) (catalog.Files, error) {
	b, err := a.Open(ctx, summary)
	if err != nil {
		return nil, err
	}
	files, err := b.Files(ctx)
	return b.ByPath(files), err
}

// ByPath offers some of the backup's files to a reader of catalogs.
func (b *Backup) ByPath(files []*manifest.File) catalog.Files {
	f := &filesByPath{backup: b, files: map[string]*manifest.File{}}
	for _, file := range files {
		if file.Kind == manifest.Regular {
			f.paths, f.files[file.Path] = append(f.paths, file.Path), file
		}
	}
	return f
}

func (f *filesByPath) Paths() []string { return f.paths }

func (f *filesByPath) Read(ctx context.Context, paths []string, take func(string, int64, []byte)) error {
	files := make([]*manifest.File, len(paths))
	for i, path := range paths {
		files[i] = f.files[path]
	}
	return f.backup.Read(ctx, files, &oneAtATime{take: take})
}

// oneAtATime is a Destination for a function that only one goroutine may call at once.
type oneAtATime struct {
	mu   sync.Mutex
	take func(path string, offset int64, content []byte)
}

func (*oneAtATime) Has(Extent, []byte) bool { return false }

func (d *oneAtATime) Write(e Extent, content []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.take(e.File.Path, e.Offset(), content)
	return nil
}
