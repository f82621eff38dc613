package extract

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// This file reads catalogs with no server. In a backup they may be in the middle of a change, so what they say there is only a guess.

const (
	pgLargeObject, pgLargeObjectIndex = 2613, 2683
	toastSchema, defaultTablespace    = 99, 1663
	firstUserOID                      = 16384
)

// cluster is the files of a backup, or of a stopped server.
type cluster struct {
	catalog.Files
	major int
}

// folderFiles are those of a data directory that a catalog.Cluster may read.
type folderFiles struct {
	dir   fs.FS
	paths []string
}

func folderCluster(dir fs.FS, major int) (cluster, error) {
	f := folderFiles{dir: dir}
	for _, pattern := range []string{"global/*", "base/*/*", "pg_tblspc/*/*/*/*", "pg_xact/*"} {
		found, err := fs.Glob(dir, pattern)
		if err != nil {
			return cluster{}, err
		}
		f.paths = append(f.paths, found...)
	}
	return cluster{f, major}, nil
}

func (f folderFiles) Paths() []string { return f.paths }

func (f folderFiles) Read(_ context.Context, paths []string, take func(string, int64, []byte)) error {
	buffer := make([]byte, 32*page.Size) // a whole file of pg_xact
	for _, path := range paths {
		file, err := f.dir.Open(path)
		if err != nil {
			return err
		}
		for offset := int64(0); err == nil; offset += int64(len(buffer)) {
			var n int
			if n, err = io.ReadFull(file, buffer); n > 0 {
				take(path, offset, buffer[:n])
			}
		}
		if _ = file.Close(); !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
	}
	return nil
}

// oneDatabase hides the files of all others, and notes which are read.
type oneDatabase struct {
	catalog.Files
	oid  uint32
	read []storage
}

func (d *oneDatabase) Paths() []string {
	return slices.DeleteFunc(slices.Clone(d.Files.Paths()), func(path string) bool {
		file, _ := storageOf(path)
		return file.database != 0 && file.database != d.oid
	})
}

func (d *oneDatabase) Read(ctx context.Context, paths []string, take func(string, int64, []byte)) error {
	for _, path := range paths {
		if file, ok := storageOf(path); ok {
			d.read = append(d.read, file)
		}
	}
	return d.Files.Read(ctx, paths, take)
}

// databaseNamed returns 0 if there is none that has files.
func (c cluster) databaseNamed(ctx context.Context, name string) (uint32, error) {
	shared := catalog.New()
	if err := shared.Load(ctx, &oneDatabase{Files: c.Files}, c.major); err != nil {
		return 0, err
	}
	for _, path := range c.Paths() {
		if file, ok := storageOf(path); ok && file.number == mapNumber {
			if row := shared.Row(catalog.Key{Catalog: catalog.Database, OID: file.database}); row != nil && shared.Name(row).Parts[0] == name {
				return file.database, nil
			}
		}
	}
	return 0, nil
}

// surveyed is the files that an extraction is likely to read. Those of all sequences count among the tables'.
type surveyed struct{ catalogs, tables []storage }

func (c cluster) survey(ctx context.Context, database uint32, tables []Table) (surveyed, error) {
	known, files := catalog.New(), &oneDatabase{Files: c.Files, oid: database}
	if err := known.Load(ctx, files, c.major); err != nil {
		return surveyed{}, err
	}
	isAsked := func(table *catalog.Row) bool {
		for seen := []*catalog.Row{nil}; !slices.Contains(seen, table); seen, table = append(seen, table), known.FirstParent(table) {
			if name := known.Name(table).Parts; slices.ContainsFunc(tables, func(t Table) bool { return t.Schema == name[1] && t.Name == name[2] }) {
				return true
			}
		}
		return false
	}
	// A pg_class that was left sparse would not even name itself.
	found := surveyed{catalogs: files.read}
	for _, path := range files.Paths() {
		file, ok := storageOf(path)
		if !ok || file.database != database {
			continue
		}
		tablespace := uint32(defaultTablespace)
		if parts := strings.Split(path, "/"); parts[0] == "pg_tblspc" {
			tablespace = parseOID(parts[1])
		}
		switch row := known.Relation(xlog.Relation{tablespace, database, file.number}); {
		case row == nil, row.OID == pgLargeObject, row.OID == pgLargeObjectIndex:
		case row.OID < firstUserOID:
			found.catalogs = append(found.catalogs, file)
		case row.IsSequence(), isAsked(row), row.Schema().OID == toastSchema && isAsked(known.Table(row)):
			found.tables = append(found.tables, file)
		}
	}
	return found, nil
}
