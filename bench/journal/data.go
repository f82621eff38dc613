package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/journal"
)

// workload is a list of appends.
type workload [][]journal.Entry

// size returns the number of entries, and their bytes without holes.
func (w workload) size() (entries int, bytes int64) {
	for _, batch := range w {
		for _, e := range batch {
			entries++
			bytes += int64(len(e.Key) + len(e.Value) - e.Hole.Length)
		}
	}
	return entries, bytes
}

// loadPages makes each page a row of a crawler's table, as in HBase: a cell for
// its address and one for its content, each with its column as the key.
func loadPages(dir string) (pages workload, _ error) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".html") {
			return err
		}
		page, err := os.ReadFile(filepath.Join(dir, path))
		pages = append(pages, []journal.Entry{
			{Key: []byte("webtable/meta:url"), Value: []byte(path)},
			{Key: []byte("webtable/content:html"), Value: page},
		})
		return err
	})
	if err != nil || len(pages) == 0 {
		return nil, fmt.Errorf("%s: %w; install python3.11-doc, or name other pages with -pages", dir, cmp.Or(err, fs.ErrNotExist))
	}
	return pages, nil
}

// loadRows makes each line an append. They have no keys, which would flatter the ratio.
func loadRows(path string) (rows workload, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; install libtimezonemap-data, or name other rows with -rows", err)
	}
	for line := range bytes.Lines(text) {
		rows = append(rows, []journal.Entry{{Value: bytes.TrimSuffix(line, []byte("\n"))}})
	}
	return rows, nil
}

const (
	transactionManager = 1 // RM_XACT_ID
	// longestFlush stands for the WAL writer, which flushes a long transaction as it goes.
	longestFlush = 256 << 10
)

// loadRecords makes an entry of each page image, and one of the rest of each WAL
// record. A batch ends with a transaction, where the server would flush.
func loadRecords(dir string, segments int) (batches workload, _ error) {
	paths, _ := filepath.Glob(filepath.Join(dir, strings.Repeat("[0-9A-F]", 24)))
	if segments > 0 {
		paths = paths[:min(segments, len(paths))]
	}
	var wal []byte
	for _, path := range paths {
		segment, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		wal = append(wal, segment...)
	}
	stream, pages := xlog.Unpage(wal, nil)
	if len(pages) == 0 {
		return nil, fmt.Errorf("%s holds no WAL; record it with `make bench BENCHFLAGS='-workloads %s'`", dir, filepath.Base(dir))
	}
	var scanner xlog.Scanner
	var batch []journal.Entry
	flushed := 0
	for scanner.Reset(stream, pages); scanner.Scan(); {
		batch = appendRecord(batch, &scanner.Record, scanner.Magic(), stream[scanner.Start:scanner.End])
		if scanner.Record.Rmgr == transactionManager || scanner.End-flushed >= longestFlush {
			batches, batch, flushed = append(batches, batch), nil, scanner.End
		}
	}
	if len(batch) > 0 {
		batches = append(batches, batch)
	}
	return batches, nil
}

func appendRecord(batch []journal.Entry, record *xlog.Record, magic xlog.Magic, raw []byte) []journal.Entry {
	rest := bytes.Clone(raw[:record.HeadersSize()])
	for _, b := range record.Blocks {
		if b.Flags&xlog.BlockHasImage != 0 {
			hole := journal.Hole{Offset: int(b.HoleOffset), Length: int(b.HoleLength)}
			if b.Compression(magic) != xlog.Uncompressed {
				hole = journal.Hole{}
			}
			page := make([]byte, len(b.Image)+hole.Length)
			copy(page, b.Image[:hole.Offset])
			copy(page[hole.Offset+hole.Length:], b.Image[hole.Offset:])
			batch = append(batch, journal.Entry{Value: page, Image: true, Hole: hole})
		}
		rest = append(rest, b.Data...)
	}
	return append(batch, journal.Entry{Value: append(rest, record.Main...)})
}
