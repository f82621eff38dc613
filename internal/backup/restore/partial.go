package restore

import (
	"cmp"
	"context"
	"os"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/catalog"
)

// Files returns the files and folders of the chosen backup.
func (p *Plan) Files() []*manifest.File { return p.files }

// ByPath offers them to a reader of catalogs.
func (p *Plan) ByPath() catalog.Files { return p.backup.ByPath(p.files) }

// Fetched returns how many stored bytes of backups the plan has read so far.
func (p *Plan) Fetched() int64 { return p.backups.Fetched() }

// RunOnly is Run for an empty directory that will be thrown away. The files that
// are not wanted get their length and no content, and nothing is flushed.
func (p *Plan) RunOnly(ctx context.Context, wanted func(path string) bool) error {
	data, conf := p.splitConfig()
	if err := p.backup.Read(ctx, conf.files, conf); err != nil {
		return err
	}
	made, err := p.madeFiles(conf)
	if err != nil {
		return err
	}
	t, err := p.claim()
	if err != nil {
		return err
	}
	defer t.close()
	t.throwaway = true
	if err := t.makeFolders(data, conf.folders); err != nil {
		return err
	}
	var whole []*manifest.File
	for _, f := range data {
		if wanted(f.Path) {
			whole = append(whole, f)
		} else if f.Size > 0 {
			if err := t.makeSparse(f); err != nil {
				return err
			}
		}
	}
	files := newFileWriter(t, whole, false, p.config.Progress)
	if err := p.backup.Read(ctx, whole, files); err != nil {
		return err
	}
	p.Written = files.written.Load()
	for name, content := range made {
		if err := t.writeFile(name, content); err != nil {
			return err
		}
	}
	return t.publish(p.backup.Root.Control)
}

// makeSparse spares replay from filling a file with zeros up to each page that it writes.
func (t *tree) makeSparse(f *manifest.File) error {
	file, err := t.open(f.Path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	return cmp.Or(file.Truncate(f.Size), file.Close())
}
