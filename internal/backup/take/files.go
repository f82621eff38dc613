package take

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/source"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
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
		// A server that streams has checked the pages itself.
		if r.source.Cluster.Checksums && !in.Sequential {
			in.Inspect = func(chunk []byte, offset int64) { r.checkPages(file, in.FirstBlock, chunk, offset) }
		}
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

// Offsets in a page's header.
const (
	checksumOffset = 8
	upperOffset    = 14
)

// checkPages reports the pages whose checksums are wrong. They are stored as they are.
func (r *run) checkPages(file source.File, firstBlock uint32, chunk []byte, offset int64) {
	size, le := r.source.Cluster.BlockSize, binary.LittleEndian
	for ; len(chunk) >= size; chunk, offset = chunk[size:], offset+int64(size) {
		p, block := chunk[:size], firstBlock+uint32(offset/int64(size))
		// Replay overwrites a page that was written during the backup, and may be torn.
		lsn := walfile.LSN(le.Uint32(p))<<32 | walfile.LSN(le.Uint32(p[4:]))
		isNew := le.Uint16(p[upperOffset:]) == 0 && len(bytes.TrimLeft(p, "\x00")) == 0
		if isNew || lsn >= r.start.LSN && lsn < r.start.LSN+implausibleLead || le.Uint16(p[checksumOffset:]) == page.Checksum(p, block) {
			continue
		}
		if again := make([]byte, size); file.ReadAt(again, offset) == nil && bytes.Equal(again, p) {
			r.badPage(fmt.Sprintf("block %d of %s has a wrong checksum", offset/int64(size), file.Path))
		}
	}
}

// implausibleLead is more WAL than is written during any backup. A page that far ahead has a damaged header.
const implausibleLead = 1 << 46

// maxNamedPages is how many bad pages are named one by one.
const maxNamedPages = 20

func (r *run) badPage(complaint string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.badPages++; r.badPages <= maxNamedPages {
		r.warn("%s; it is stored as it is, so keep an earlier backup", complaint)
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
