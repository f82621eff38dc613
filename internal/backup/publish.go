package backup

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
)

// maxMapped is how many bytes of maps wait in memory to be stored together.
const maxMapped = 4 << 20

// finishFile is called once all chunks of a file are stored.
func (w *Writer) finishFile(f *fileInWork) error {
	if !f.entry.HasMap() {
		f.entry.Chunks = f.chunks
		return nil
	}
	encoded := manifest.EncodeMap(f.chunks)
	w.mu.Lock()
	defer w.mu.Unlock()
	if old := w.previous.files[f.Path]; old != nil && old.HasMap() && old.Map.Hash == manifest.HashOf(encoded) && !w.renewal.renews(old.Map) {
		// Unless it was lost, and the same chunks have come from an unfinished run.
		if chunks, _ := f.old(); chunks != nil {
			f.entry.Map, w.used[old.Map.Bundle] = old.Map, true
			return nil
		}
	}
	if w.maps[f.entry], w.mapped = encoded, w.mapped+len(encoded); w.mapped < maxMapped {
		return nil
	}
	return w.storeMaps()
}

// storeMaps needs w.mu, or that no chunk is in work.
func (w *Writer) storeMaps() (err error) {
	for f, encoded := range w.maps {
		if f.Map, err = w.storePart(encoded); err != nil {
			return err
		}
	}
	clear(w.maps)
	w.mapped = 0
	return nil
}

func (w *Writer) storePart(encoded []byte) (manifest.Part, error) {
	piece, err := w.keys.index.Pack(encoded)
	if err != nil {
		return manifest.Part{}, err
	}
	refs, err := w.bundles.Add(nil, piece)
	if err != nil {
		return manifest.Part{}, err
	}
	w.used[refs[0].Bundle] = true
	return manifest.Part{Ref: refs[0], Hash: manifest.HashOf(encoded)}, nil
}

// Wait returns once every file that was added has been read and coded. More may be added after it.
func (w *Writer) Wait() error {
	err := w.chunks.Wait()
	w.startWork()
	return err
}

// Finish stores the manifest, and returns the summary that Publish is to write. It fills in the
// root's table, and the facts that the Writer knows.
func (w *Writer) Finish(facts manifest.Facts, root *manifest.Root) (*manifest.Summary, error) {
	if err := w.Wait(); err != nil {
		return nil, err
	}
	if err := w.storeWaiting(); err != nil {
		return nil, err
	}
	s := &manifest.Summary{Version: manifest.Version, Facts: facts, Recipients: w.recipients}
	if s.ID = w.ID; w.previous.backup != nil {
		s.BasedOn = w.previous.backup.Summary.ID
	}
	for _, f := range w.files {
		if s.Bytes += f.Size; f.Kind != manifest.Folder {
			s.Files++
		}
	}
	// The manifest gets bundles of its own, so that it does not keep old chunks in the archive.
	w.bundles.Cut()
	err := w.storeMaps()
	if err == nil {
		root.Table, err = w.storeTable()
	}
	if err == nil {
		s.Root, err = w.storePart(root.Encode())
	}
	if err == nil {
		s.StoredBytes, err = w.bundles.Flush()
	}
	if err != nil {
		return nil, err
	}
	s.Bundles = manifest.SetOf(maps.Keys(w.used))
	if w.recipients != "" {
		key, err := clusterKey([]byte(root.Control))
		if err != nil {
			return nil, err
		}
		s.IndexKey = key.Seal(w.keys.index[:])
	}
	return s, nil
}

func (w *Writer) storeTable() (manifest.Part, error) {
	slices.SortFunc(w.files, func(a, b *manifest.File) int { return strings.Compare(a.Path, b.Path) })
	// A folder that is read while it changes can name a file twice. Replay makes either version right.
	w.files = slices.CompactFunc(w.files, func(a, b *manifest.File) bool { return a.Path == b.Path })
	old := map[manifest.Hash]manifest.Part{}
	if b := w.previous.backup; b != nil {
		for _, part := range append(b.table, b.Root.Table) {
			old[part.Hash] = part
		}
	}
	shareOrStore := func(encoded []byte) (manifest.Part, error) {
		part, ok := old[manifest.HashOf(encoded)]
		if !ok || w.renewal.renews(part) {
			return w.storePart(encoded)
		}
		w.used[part.Bundle] = true
		return part, nil
	}
	var table []manifest.Part
	for _, files := range manifest.SplitTable(w.files) {
		encoded := manifest.EncodeFiles(files)
		if _, err := manifest.DecodeFiles(nil, encoded); err != nil {
			return manifest.Part{}, fmt.Errorf("internal error, please report it: %w", err)
		}
		part, err := shareOrStore(encoded)
		if err != nil {
			return part, err
		}
		table = append(table, part)
	}
	return shareOrStore(manifest.EncodeTable(table))
}

// Publish makes a backup exist.
func (a *Archive) Publish(ctx context.Context, summary *manifest.Summary, pinned bool) error {
	encoded, err := summary.Encode()
	if err == nil {
		_, err = manifest.DecodeSummary(encoded)
	}
	if err != nil {
		return fmt.Errorf("internal error, please report it: %w", err)
	}
	// A long backup gives a lifecycle rule, or a person, time to remove what it has built on.
	if err := a.CheckPresent(ctx, summary); err != nil {
		return fmt.Errorf("%w; run the backup again", err)
	}
	if pinned {
		if err := a.core.WriteMarker(ctx, markOf(summary.ID, pinSuffix), ""); err != nil {
			return err
		}
	}
	content := archive.NewContent(io.NewSectionReader(bytes.NewReader(encoded), 0, int64(len(encoded))))
	return a.core.PutOnce(ctx, summaryObject(summary.ID), archive.Form{Codec: archive.None}, archive.NestedLayout, content, time.Time{})
}
