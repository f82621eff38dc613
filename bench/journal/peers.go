package main

import (
	"cmp"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/prometheus/tsdb/wlog"
	"github.com/prometheus/prometheus/util/compression"
	tidwall "github.com/tidwall/wal"

	"github.com/pgcinch/pgcinch/journal"
)

// The peers have no keys, and get appends of one value.

// reusedSize is more than any workload writes to a file that is filled beforehand.
const reusedSize = 64 << 20

// writeReusedFile makes a file whose blocks are all allocated and written.
func writeReusedFile(path string) error { return os.WriteFile(path, make([]byte, reusedSize), 0o600) }

// pebbleLog uses the record log as Pebble's commit pipeline does. Pebble reuses
// old log files once it has some, which spares each sync a change of metadata.
func pebbleLog(name string, reused bool) contender {
	return contender{name: name, open: func(d disk) (log, error) {
		path := filepath.Join(d.dir, "000001.log")
		if reused {
			if err := writeReusedFile(path); err != nil {
				return log{}, err
			}
		}
		file, err := vfs.Default.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return log{}, err
		}
		file = vfs.NewSyncingFile(delayedPebbleFile{file, d}, vfs.SyncingFileOptions{PreallocateSize: reusedSize})
		w := record.NewLogWriter(file, 1, record.LogWriterConfig{WriteWALSyncOffsets: func() bool { return true }})
		var mu sync.Mutex
		var size int64
		return log{
			append: func(batch []journal.Entry) (err error) {
				var synced sync.WaitGroup
				var syncErr error
				synced.Add(1)
				mu.Lock()
				size, err = w.SyncRecord(batch[0].Value, &synced, &syncErr)
				mu.Unlock()
				if err != nil {
					return err
				}
				synced.Wait()
				return syncErr
			},
			close: func() error { return cmp.Or(w.Close(), os.Truncate(path, size)) },
		}, nil
	}}
}

// grouped lets appends that wait at the same time share a write, for peers that have
// batches but no group commit.
func grouped(write func(values [][]byte) error) func([]journal.Entry) error {
	type group struct {
		values [][]byte
		once   sync.Once
		err    error
	}
	var mu, turn sync.Mutex
	forming := &group{}
	return func(batch []journal.Entry) error {
		mu.Lock()
		g := forming
		g.values = append(g.values, batch[0].Value)
		mu.Unlock()
		g.once.Do(func() {
			turn.Lock()
			defer turn.Unlock()
			mu.Lock()
			forming = &group{}
			mu.Unlock()
			g.err = write(g.values)
		})
		return g.err
	}
}

func tidwallLog() contender {
	return contender{name: "tidwall/wal, with group commit added", open: func(d disk) (log, error) {
		l, err := tidwall.Open(d.dir, nil)
		if err != nil {
			return log{}, err
		}
		var index uint64
		var batch tidwall.Batch
		return log{close: l.Close, append: grouped(func(values [][]byte) error {
			for _, value := range values {
				index++
				batch.Write(index, value)
			}
			return d.afterSync(l.WriteBatch(&batch))
		})}, nil
	}}
}

func prometheusLog() contender {
	return contender{name: "Prometheus wlog, zstd, with group commit added", open: func(d disk) (log, error) {
		l, err := wlog.New(slog.New(slog.DiscardHandler), nil, d.dir, compression.Zstd)
		if err != nil {
			return log{}, err
		}
		return log{close: l.Close, append: grouped(func(values [][]byte) error {
			return cmp.Or(l.Log(values...), d.afterSync(l.Sync()))
		})}, nil
	}}
}

// bareFile is the least that a durable append can cost, and what pg_receivewal
// does: a write into a file that was filled beforehand, and fdatasync.
func bareFile() contender {
	return contender{name: "write and fdatasync in a filled file", open: func(d disk) (log, error) {
		path := filepath.Join(d.dir, "file")
		if err := writeReusedFile(path); err != nil {
			return log{}, err
		}
		file, err := vfs.Default.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return log{}, err
		}
		var buf []byte
		return log{close: file.Close, append: func(batch []journal.Entry) error {
			buf = buf[:0]
			for _, e := range batch {
				buf = append(append(buf, e.Value[:e.Hole.Offset]...), e.Value[e.Hole.Offset+e.Hole.Length:]...)
			}
			_, err := file.Write(buf)
			return cmp.Or(err, d.afterSync(file.SyncData()))
		}}, nil
	}}
}
