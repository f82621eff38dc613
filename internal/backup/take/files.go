package take

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/source"
)

func (r *run) addFiles(ctx context.Context) error {
	for file, err := range r.source.Files(ctx) {
		if err == nil {
			err = r.writer.Add(r.inputOf(ctx, file))
		}
		if err != nil {
			return err
		}
	}
	return r.writer.Wait()
}

func (r *run) inputOf(ctx context.Context, file source.File) backup.Input {
	if file.Kind == source.Folder {
		return backup.Input{Path: file.Path, Kind: manifest.Folder}
	}
	in := backup.Input{Path: file.Path, Size: file.Size, Sequential: file.Reader != nil}
	in.Read = func(chunk []byte, offset int64) (err error) {
		if err := r.throttle(ctx, int64(len(chunk))); err != nil {
			return err
		}
		if in.Sequential {
			_, err = io.ReadFull(file.Reader, chunk)
		} else {
			err = file.ReadAt(chunk, offset)
		}
		if done := r.read.Add(int64(len(chunk))); r.Progress != nil {
			r.Progress(done, max(done, r.start.EstimatedBytes))
		}
		return err
	}
	if number, ok := source.RelationSegment(file.Path); ok {
		in.FirstBlock = uint32(number * r.source.Cluster.SegmentBlocks)
	}
	return in
}

// rateStep is how many bytes the limiter grants at once.
const rateStep = 64 << 10

func (r *run) throttle(ctx context.Context, size int64) error {
	for ; r.limiter != nil && size > 0; size -= rateStep {
		if err := r.limiter.WaitN(ctx, int(min(size, rateStep))); err != nil {
			return err
		}
	}
	return nil
}

// maxNamedPages is how many bad pages are named one by one.
const maxNamedPages = 20

func (r *run) reportBadPages(complaints []string) {
	for _, complaint := range complaints[:min(len(complaints), maxNamedPages)] {
		r.warn("%s; it is stored as it is, so keep an earlier backup", complaint)
	}
	if len(complaints) > maxNamedPages {
		r.warn("%d more complaints about page checksums are not shown", len(complaints)-maxNamedPages)
	}
}

func (r *run) addOutsideConfig(ctx context.Context) error {
	files, err := r.source.OutsideConfig(ctx)
	if errors.Is(err, source.ErrConfigUnreadable) {
		r.warn("%v", err)
		return nil
	}
	kinds := map[source.Role]manifest.Kind{
		source.MainConfig: manifest.MainConfig, source.HBA: manifest.HBAConfig, source.Ident: manifest.IdentConfig, source.Included: manifest.IncludedConfig,
	}
	for _, file := range files {
		err = cmp.Or(err, r.writer.Add(backup.InputOf(file.Path, kinds[file.Role], io.NewSectionReader(bytes.NewReader(file.Content), 0, int64(len(file.Content))))))
	}
	return err
}
