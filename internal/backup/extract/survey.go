package extract

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// This file reads catalogs with no server. It takes every version of a row, live or dead, so it finds too much and not too little.

// OIDs of catalogs.
const (
	pgDatabase, pgClass, pgNamespace, pgInherits = 1262, 1259, 2615, 2611
	pgLargeObject, pgLargeObjectIndex            = 2613, 2683

	firstUserOID = 16384
	nameSize     = 64
)

// cluster is the files of a backup, or of a stopped server.
type cluster struct {
	major int
	has   map[storage]bool
	paths map[storage][]string // of the main fork
	// read hands over a file in pieces of whole pages, one at a time.
	read func(ctx context.Context, path string, take func([]byte)) error
}

func newCluster(major int, paths []string) *cluster {
	c := &cluster{major: major, has: map[storage]bool{}, paths: map[storage][]string{}}
	for _, path := range paths {
		if file, main, ok := storageOf(path); ok {
			if c.has[file] = true; main {
				c.paths[file] = append(c.paths[file], path)
			}
		}
	}
	return c
}

func backupCluster(plan *restore.Plan) *cluster {
	files, paths := map[string]*manifest.File{}, []string{}
	for _, f := range plan.Files() {
		files[f.Path], paths = f, append(paths, f.Path)
	}
	c := newCluster(plan.Backup.Major, paths)
	c.read = func(ctx context.Context, path string, take func([]byte)) error {
		return plan.Read(ctx, []*manifest.File{files[path]}, &chunkTaker{take: take})
	}
	return c
}

// chunkTaker is the backup.Destination that keeps nothing.
type chunkTaker struct {
	mu   sync.Mutex
	take func([]byte)
}

func (*chunkTaker) Has(backup.Extent, []byte) bool { return false }

func (t *chunkTaker) Write(_ backup.Extent, content []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.take(content)
	return nil
}

func folderCluster(dir fs.FS, major int) (*cluster, error) {
	var paths []string
	for _, pattern := range []string{"global/*", "base/*/*", "pg_tblspc/*/*/*/*"} {
		found, err := fs.Glob(dir, pattern)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	c, buffer := newCluster(major, paths), make([]byte, 32*page.Size)
	c.read = func(_ context.Context, path string, take func([]byte)) error {
		file, err := dir.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		for {
			n, err := io.ReadFull(file, buffer)
			if take(buffer[:n]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return c, nil
}

// row is the columns of a tuple. Those that we read come first, have a fixed size, and are never null.
type row []byte

func (r row) oid(at int) uint32 { return binary.LittleEndian.Uint32(r[at:]) }

// name is the second column, after the OID.
func (r row) name() string {
	name, _, _ := bytes.Cut(r[4:4+nameSize], []byte{0})
	return string(name)
}

// scan visits the rows of at least some size. A backup's pages may be torn.
func (c *cluster) scan(ctx context.Context, file storage, size int, visit func(row)) error {
	for _, path := range c.paths[file] {
		err := c.read(ctx, path, func(pages []byte) {
			for ; len(pages) >= page.Size; pages = pages[page.Size:] {
				eachRow(pages[:page.Size], size, visit)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func eachRow(content []byte, size int, visit func(row)) {
	const lowerAt, pointersAt, dataOffsetAt = 12, 24, 22
	lower := min(int(binary.LittleEndian.Uint16(content[lowerAt:])), len(content))
	for at := pointersAt; at+4 <= lower; at += 4 {
		pointer := page.Pointer(binary.LittleEndian.Uint32(content[at:]))
		if end := pointer.Offset() + pointer.Length(); pointer.State() == page.Normal && pointer.Length() > dataOffsetAt && end <= len(content) {
			if start := pointer.Offset() + int(content[pointer.Offset()+dataOffsetAt]); start+size <= end {
				visit(content[start:end])
			}
		}
	}
}

// mapped returns the files of the catalogs whose rows in pg_class name none, by their OIDs.
func (c *cluster) mapped(ctx context.Context, database uint32) (map[uint32][]storage, error) {
	const countAt, pairsAt = 4, 8
	files := map[uint32][]storage{}
	for _, path := range c.paths[storage{database, mapNumber}] {
		err := c.read(ctx, path, func(content []byte) {
			for r, at := row(content), pairsAt; at+8 <= len(r) && uint32(at-pairsAt)/8 < r.oid(countAt); at += 8 {
				files[r.oid(at)] = append(files[r.oid(at)], storage{database, r.oid(at + 4)})
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// databasesNamed returns those that have files, and have or once had a name.
func (c *cluster) databasesNamed(ctx context.Context, name string) (databases []uint32, _ error) {
	shared, err := c.mapped(ctx, 0)
	if err != nil {
		return nil, err
	}
	err = c.scanAll(ctx, shared[pgDatabase], 4+nameSize, func(r row) {
		if oid := r.oid(0); r.name() == name && c.has[storage{oid, mapNumber}] && !slices.Contains(databases, oid) {
			databases = append(databases, oid)
		}
	})
	return databases, err
}

func (c *cluster) scanAll(ctx context.Context, files []storage, size int, visit func(row)) error {
	for _, file := range files {
		if err := c.scan(ctx, file, size, visit); err != nil {
			return err
		}
	}
	return nil
}

// relation is a version of a row of pg_class.
type relation struct {
	oid, schema, toast uint32
	name               string
	kind               byte
}

// relations is what a database's pg_class holds.
type relations struct {
	all   []relation
	files map[uint32][]storage // by OID
}

func (c *cluster) relations(ctx context.Context, database uint32) (r relations, err error) {
	if r.files, err = c.mapped(ctx, database); err != nil {
		return r, err
	}
	const schemaAt, fileAt, kindAfterToast = 68, 88, 7
	toastAt := 108
	if c.major >= 18 { // which has relallfrozen
		toastAt += 4
	}
	err = c.scanAll(ctx, r.files[pgClass], toastAt+kindAfterToast+1, func(class row) {
		oid := class.oid(0)
		r.all = append(r.all, relation{oid, class.oid(schemaAt), class.oid(toastAt), class.name(), class[toastAt+kindAfterToast]})
		if file := (storage{database, class.oid(fileAt)}); file.number != 0 && c.has[file] && !slices.Contains(r.files[oid], file) {
			r.files[oid] = append(r.files[oid], file)
		}
	})
	return r, err
}

// filesOf returns the files of some relations, with their TOAST tables and the indexes of those.
func (r relations) filesOf(oids map[uint32]bool) (files []storage) {
	indexes := map[string]bool{}
	for _, rel := range r.all {
		if oids[rel.oid] && rel.toast != 0 {
			oids[rel.toast] = true
		}
	}
	for _, rel := range r.all {
		if oids[rel.oid] && rel.kind == 't' {
			indexes[rel.name+"_index"] = true
		}
	}
	for _, rel := range r.all {
		if rel.kind == 'i' && indexes[rel.name] {
			oids[rel.oid] = true
		}
	}
	for oid := range oids {
		files = append(files, r.files[oid]...)
	}
	return files
}

// surveyed is the files that an extraction is likely to read. Those of all sequences count among the tables'.
type surveyed struct{ catalogs, tables []storage }

func (c *cluster) survey(ctx context.Context, database uint32, tables []Table) (surveyed, error) {
	r, err := c.relations(ctx, database)
	if err != nil {
		return surveyed{}, err
	}
	schemas, children := map[string][]uint32{}, map[uint32][]uint32{}
	err = errors.Join(
		c.scanAll(ctx, r.files[pgNamespace], 4+nameSize, func(r row) { schemas[r.name()] = append(schemas[r.name()], r.oid(0)) }),
		c.scanAll(ctx, r.files[pgInherits], 8, func(r row) { children[r.oid(4)] = append(children[r.oid(4)], r.oid(0)) }),
	)
	catalogs, family := map[uint32]bool{}, map[uint32]bool{}
	for oid := range r.files {
		if oid < firstUserOID && oid != pgLargeObject && oid != pgLargeObjectIndex {
			catalogs[oid] = true
		}
	}
	var adopt func(oid uint32)
	adopt = func(oid uint32) {
		if !family[oid] {
			family[oid] = true
			for _, child := range children[oid] {
				adopt(child)
			}
		}
	}
	for _, rel := range r.all {
		if rel.kind == 'S' || slices.ContainsFunc(tables, func(t Table) bool { return t.Name == rel.name && slices.Contains(schemas[t.Schema], rel.schema) }) {
			adopt(rel.oid)
		}
	}
	return surveyed{r.filesOf(catalogs), r.filesOf(family)}, err
}
