package restore

import (
	"cmp"
	"hash/crc32"
	"os"
	"sync/atomic"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// fileWriter is the backup.Destination that writes into a tree.
type fileWriter struct {
	tree     *tree
	reuses   bool
	progress func(done, total int64)

	files []*manifest.File
	// crcs has the CRC-32C of each chunk, for backup_manifest.
	crcs          map[*manifest.File][]uint32
	castagnoli    *crc32.Table
	total         int64
	done, written atomic.Int64
}

func newFileWriter(t *tree, files []*manifest.File, reuses bool, progress func(done, total int64)) *fileWriter {
	w := &fileWriter{tree: t, reuses: reuses, progress: progress, files: files, crcs: map[*manifest.File][]uint32{}, castagnoli: crc32.MakeTable(crc32.Castagnoli)}
	for _, f := range files {
		w.crcs[f], w.total = make([]uint32, f.ChunkCount()), w.total+f.Size
	}
	return w
}

func (w *fileWriter) Has(e backup.Extent, buffer []byte) bool {
	if !w.reuses {
		return false
	}
	file, err := w.tree.open(e.File.Path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	if _, err := file.ReadAt(buffer, e.Offset()); err != nil || manifest.HashOf(buffer) != e.Chunk.Hash {
		return false
	}
	w.count(e, buffer)
	return true
}

func (w *fileWriter) Write(e backup.Extent, content []byte) error {
	file, err := w.tree.open(e.File.Path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(content, e.Offset()); err == nil && !w.tree.throwaway {
		durable.StartFlush(file, e.Offset(), int64(len(content)))
	}
	w.count(e, content)
	w.written.Add(int64(len(content)))
	return cmp.Or(err, file.Close())
}

func (w *fileWriter) count(e backup.Extent, content []byte) {
	w.crcs[e.File][e.Index] = crc32.Checksum(content, w.castagnoli)
	if done := w.done.Add(int64(len(content))); w.progress != nil {
		w.progress(done, w.total)
	}
}
