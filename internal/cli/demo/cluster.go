package demo

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// cluster is the content of data files, by their paths.
type cluster map[string][]byte

// clusterOf makes data files of the whole pages that a segment holds: a server logs each page that it changes first after a checkpoint.
func clusterOf(segment []byte) cluster {
	stream, pages := xlog.Unpage(bytes.Clone(segment), nil)
	var records xlog.Scanner
	files := cluster{}
	for records.Reset(stream, pages); records.Scan(); {
		for _, b := range records.Record.Blocks {
			if len(b.Image) == 0 || b.Compressed {
				continue
			}
			path := fmt.Sprintf("base/%d/%d", b.Relation[1], b.Relation[2])
			files[path] = slices.Concat(files[path], b.Image[:b.HoleOffset], make([]byte, page.Size-len(b.Image)), b.Image[b.HoleOffset:])
		}
	}
	files.setChecksums()
	return files
}

func (c cluster) setChecksums() {
	for _, content := range c {
		for i := range len(content) / page.Size {
			p := content[i*page.Size:][:page.Size]
			binary.LittleEndian.PutUint16(p[page.ChecksumAt:], page.Checksum(p, uint32(i)))
		}
	}
}

// withRowsDeleted returns the files as they are after one in every so many rows has been deleted, each by a transaction of its own.
func (c cluster) withRowsDeleted(every int) (changed cluster, deleted int) {
	const xmaxAt, infomaskAt, xmaxInvalid, firstXid, lsnLowAt = 4, 20, 0x0800, 1_000_000, 4
	changed, rows, le := cluster{}, 0, binary.LittleEndian
	for _, path := range slices.Sorted(maps.Keys(c)) {
		changed[path] = bytes.Clone(c[path])
		for p := range slices.Chunk(changed[path], page.Size) {
			image := page.Image(p)
			if !page.HasValidBounds(image) || image.SpecialAt() != page.Size { // or it is an index's
				continue
			}
			for i := range image.Count() {
				pointer := image.Pointer(i)
				if rows++; pointer.Length() < page.HeapHeaderSize || rows%every != 0 {
					continue
				}
				tuple := p[pointer.Offset():]
				le.PutUint32(tuple[xmaxAt:], uint32(firstXid+deleted))
				le.PutUint16(tuple[infomaskAt:], le.Uint16(tuple[infomaskAt:])&^xmaxInvalid)
				le.PutUint32(p[lsnLowAt:], le.Uint32(p[lsnLowAt:])+uint32(rows))
				deleted++
			}
		}
	}
	changed.setChecksums()
	return changed, deleted
}

// Has and Write make a cluster the destination of a restore.
func (cluster) Has(backup.Extent, []byte) bool { return false }

func (c cluster) Write(e backup.Extent, content []byte) error {
	copy(c[e.File.Path][e.Offset():], content)
	return nil
}
