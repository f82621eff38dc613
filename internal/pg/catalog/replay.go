package catalog

import (
	"bytes"
	"cmp"
	"maps"

	"github.com/klauspost/compress/zstd"

	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// Replay follows a record. For a commit or an abort, call End instead.
func (c *Cluster) Replay(r *xlog.Record) {
	c.major = r.Magic.Major()
	if len(r.Blocks) == 0 {
		c.replayBlockless(r)
		return
	}
	var h *heap
	for i := range r.Blocks {
		b := &r.Blocks[i]
		if b.Flags&xlog.BlockFork != 0 || len(b.Image) == 0 && r.Rmgr != xlog.RmgrHeap {
			continue
		}
		if h = c.heapOf(b.Relation); h == nil {
			return
		}
		if len(b.Image) > 0 {
			h.readPage(b.Number, c.pageOf(b, r.Magic))
			c.learn(b.Relation.Folder(), h, b.Number, r.Xid)
		}
	}
	if h != nil && r.Rmgr == xlog.RmgrHeap {
		c.replayHeap(r, h)
	}
}

// heapOf returns nil unless the file is that of a followed catalog.
func (c *Cluster) heapOf(file xlog.Relation) *heap {
	if isFollowed(file[2]) { // the catalog has never been rewritten
		c.follow(file, ID(file[2]))
	}
	return c.heaps[file]
}

func (c *Cluster) follow(file xlog.Relation, catalog ID) {
	if c.heaps[file] == nil {
		c.heaps[file] = &heap{catalog, map[uint32][]*tuple{}}
	}
}

// followFileOf looks at a row of the pg_class in a folder. A rewrite fills its new file under a transient
// relation, whose row is all that tells beforehand which catalog the pages are of.
func (c *Cluster) followFileOf(folder xlog.Folder, row *Row) {
	switch {
	case row.Catalog != Class:
	case ID(row.rewrite) == Database:
		c.follow(xlog.Folder{Tablespace: globalTablespace}.File(cmp.Or(row.file.filenode, row.OID)), Database)
	case isFollowed(row.rewrite):
		c.follow(folder.File(cmp.Or(row.file.filenode, row.OID)), ID(row.rewrite))
	case isFollowed(row.OID) && row.file.filenode != 0:
		c.follow(folder.File(row.file.filenode), ID(row.OID))
	}
}

// pageOf returns a block's image, which is valid until the next call. It is empty if it cannot be decompressed.
func (c *Cluster) pageOf(b *xlog.Block, magic xlog.Magic) page.Image {
	plain, ok := c.image[:max(0, xlog.PageSize-int(b.HoleLength))], false
	switch b.Compression(magic) {
	case xlog.Uncompressed:
		return b.Image
	case xlog.Pglz:
		ok = imagelz.DecompressPglz(plain, b.Image)
	case xlog.LZ4:
		ok = imagelz.DecompressLZ4(plain, b.Image)
	case xlog.Zstd:
		if c.zstd == nil {
			c.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(1<<20)) // the options are valid
		}
		out, err := c.zstd.DecodeAll(b.Image, plain[:0])
		plain, ok = out, err == nil && len(out) == len(plain)
	}
	if !ok {
		return nil
	}
	return plain
}

// learn takes the committed rows of a page image that are not known yet. That is how the rows of a
// database come that is copied through the WAL, and all old rows if the cluster's files were not read.
func (c *Cluster) learn(folder xlog.Folder, h *heap, block, writer uint32) {
	status := func(xid uint32) outcome {
		switch {
		case xid == writer || c.open[xid] != nil:
			return running
		case c.failed[xid]:
			return aborted
		}
		return committed
	}
	for _, t := range h.pages[block] {
		if t == nil {
			continue
		}
		if inserted, deleted := t.outcomes(status); inserted != committed || deleted == committed {
			continue
		}
		if row := decodeRow(c.major, folder.Database, h.catalog, t.data); row != nil {
			if known := c.Row(row.Key); known == nil || known.assumed {
				c.put(row)
				c.followFileOf(folder, row)
			}
		}
	}
}

// replayHeap follows a change to a catalog's tuples. An image shows its page after the change, and has been read.
// The followed catalogs get their rows one by one, and never by a multi-insert.
func (c *Cluster) replayHeap(r *xlog.Record, h *heap) {
	b := &r.Blocks[0]
	folder := b.Relation.Folder()
	insert := func(offset uint16, updateFlags byte, old *tuple) {
		if len(b.Image) == 0 {
			h.put(b.Number, offset, newTuple(r.Xid, b, updateFlags, old))
		}
		c.note(r.Xid, folder, h.catalog, h.get(b.Number, offset), change{previous: r.Prev})
	}
	remove := func(block uint32) *tuple {
		old := h.get(block, le.Uint16(r.Main[4:]))
		c.note(r.Xid, folder, h.catalog, old, change{deletes: true, previous: r.Prev})
		return old
	}
	switch operation := r.Info & xlog.HeapOperation; {
	case operation == xlog.HeapInsert && len(r.Main) >= 2:
		insert(le.Uint16(r.Main), 0, nil)
	case operation == xlog.HeapDelete && len(r.Main) >= 6:
		remove(b.Number)
	case (operation == xlog.HeapUpdate || operation == xlog.HeapHotUpdate) && len(r.Main) >= 14:
		oldBlock := b.Number
		if len(r.Blocks) > 1 && r.Blocks[1].ID == 1 {
			oldBlock = r.Blocks[1].Number
		}
		insert(le.Uint16(r.Main[12:]), r.Main[7], remove(oldBlock))
	case operation == xlog.HeapInPlace && len(r.Main) >= 2:
		c.replayInPlace(r, h, le.Uint16(r.Main))
	}
}

// replayInPlace follows an update that no rollback undoes. It changes no name, but later differences build on it.
func (c *Cluster) replayInPlace(r *xlog.Record, h *heap, offset uint16) {
	b := &r.Blocks[0]
	t := h.get(b.Number, offset)
	if len(b.Image) == 0 {
		t = new(*cmp.Or(t, &tuple{}))
		t.data = bytes.Clone(b.Data)
		h.put(b.Number, offset, t)
	}
	if t == nil || h.catalog != Database {
		return
	}
	if row := decodeRow(c.major, 0, Database, t.data); row != nil && row.isInvalid && c.invalidated[row.OID] == 0 {
		c.invalidated[row.OID] = r.Prev
	}
}

func (c *Cluster) replayBlockless(r *xlog.Record) {
	if folder, content, ok := r.RelationMap(); ok {
		c.readMap(folder, content)
	}
	if created, source, ok := r.CreatedFolder(); ok {
		c.copyFolder(created, source)
	}
	for _, folder := range r.DroppedFolders() {
		maps.DeleteFunc(c.heaps, func(file xlog.Relation, _ *heap) bool { return file.Folder() == folder })
	}
	if oldest, ok := r.OldestRunningXid(); ok { // a crash ends transactions with no record
		for xid := range c.open {
			if xlog.XidPrecedes(xid, oldest) {
				delete(c.open, xid)
				c.failed[xid] = true
			}
		}
	}
}

// readMap keeps the files that the map no longer names, until a commit drops them.
func (c *Cluster) readMap(folder xlog.Folder, content []byte) {
	for filenode, oid := range decodeMap(content) {
		if c.database(folder.Database).mapped[filenode] = oid; isFollowed(oid) {
			c.follow(folder.File(filenode), ID(oid))
		}
	}
}

func (c *Cluster) copyFolder(created, source xlog.Folder) {
	logged := source == xlog.Folder{}
	if logged {
		delete(c.databases, created.Database)
	} else if created.Database != source.Database {
		c.databases[created.Database] = c.database(source.Database).clone(created.Database)
	}
	for file, h := range maps.Clone(c.heaps) {
		switch {
		case file.Folder() == source:
			c.heaps[created.File(file[2])] = h.clone()
		// A copy through the WAL does not name its template, but keeps that one's relfilenodes.
		case logged && h.catalog != Database:
			c.follow(created.File(file[2]), h.catalog)
		}
	}
}
