package restore

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// Run carries the plan out. If it fails or is killed, the directory cannot start, and another run goes on with it.
func (p *Plan) Run(ctx context.Context) (err error) {
	data, conf := p.splitConfig()
	if err := p.backup.Read(ctx, conf.files, conf); err != nil {
		return err
	}
	made, err := p.madeFiles(conf)
	if err != nil {
		return err
	}
	if err := p.archiveReadyWAL(ctx); err != nil {
		return err
	}
	t, err := p.claim()
	if err != nil {
		return err
	}
	defer t.close()
	t.private = []string{environmentFile, conf.sslKey}
	if p.reuses {
		if err := p.clean(t, data); err != nil {
			return err
		}
	}
	for _, place := range p.replayedPlaces {
		if err := makeFolder(place, t.folderMode); err != nil {
			return fmt.Errorf("the recovery will replay a CREATE TABLESPACE, and needs its folder: %w", err)
		}
		durable.GiveToOwnerOf(p.Dir, place)
	}
	if err := t.makeFolders(data, conf.folders); err != nil {
		return err
	}
	files := newFileWriter(t, data, p.reuses, p.config.Progress)
	copies, copying := errgroup.WithContext(ctx)
	copies.Go(func() error { return p.backup.Read(copying, data, files) })
	copies.Go(func() error { return p.addWAL(copying, t) })
	if err := copies.Wait(); err != nil {
		return err
	}
	p.Written = files.written.Load()
	made["backup_manifest"] = p.backupManifest(files, made)
	for name, content := range made {
		if err := t.writeFile(name, content); err != nil {
			return err
		}
	}
	if err := t.finish(ctx, data); err != nil {
		return err
	}
	if t.owner.Uid == 0 {
		p.warn("the files belong to root, as which PostgreSQL does not run; give them to the server's user with chown -R")
	}
	if original, ok := datadir.At(cmp.Or(p.backup.Root.DataDir, p.Dir)); ok && original.IsInUse() && p.config.Contained == "" {
		p.log.Info("the original is running on this machine, so start the copy on another port, as with pg_ctl -o '-p 5433'")
	}
	return t.publish(p.backup.Root.Control)
}

// claim makes the destination one that cannot start, and that no other restore is at work on.
func (p *Plan) claim() (*tree, error) {
	// Planning may have taken long enough for someone to start a server.
	if err := p.checkDir(); err != nil {
		return nil, err
	}
	return openTree(p.Dir, p.Tablespaces, p.backup.Root.GroupAccess)
}

// maxCopiedWAL bounds what addWAL copies. The recovery itself has no need of it.
const maxCopiedWAL = 1 << 30

// addWAL puts the backup's own segments into pg_wal, where pg_verifybackup looks for them.
func (p *Plan) addWAL(ctx context.Context, t *tree) error {
	b := p.Backup
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(archive.DefaultParallel)
	for lsn := b.Start.SegmentStart(b.SegmentSize); lsn < cmp.Or(b.OwnWAL, b.End) && b.End-b.Start <= maxCopiedWAL; lsn += walfile.LSN(b.SegmentSize) {
		name := p.backupAncestry().SegmentAt(lsn, b.SegmentSize)
		fetches.Go(func() error {
			if has, err := p.wal.Has(ctx, name); !has || err != nil {
				return err
			}
			if err := p.wal.Fetch(ctx, name.Text, filepath.Join(p.Dir, "pg_wal", name.Text), wal.FetchOptions{Spool: wal.NoSpool, NoServer: true}); err != nil {
				return err
			}
			t.note("pg_wal/" + name.Text)
			return t.writeFile("pg_wal/archive_status/"+name.Text+".done", nil)
		})
	}
	return fetches.Wait()
}

// backupAncestry ends with the timeline on which the backup did.
func (p *Plan) backupAncestry() walfile.Ancestry {
	return p.ancestry[:p.ancestry.Index(p.Backup.EndTimeline)+1]
}
