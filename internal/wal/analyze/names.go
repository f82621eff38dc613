package analyze

import (
	"context"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// mostNameSources bounds how many backups are read for names.
const mostNameSources = 4

// nameSource is a backup or a data directory.
type nameSource struct {
	label    string
	systemID uint64
	open     func(context.Context) (catalog.Files, error)
}

// names finds out whose each file is, from the catalogs of the sources and from the WAL that is read.
type names struct {
	catalog *catalog.Cluster
	sources []nameSource // those not read yet, the oldest first
	files   map[xlog.Relation]named
	// tables has the latest name of each, so that a rename does not split one in two.
	tables map[catalog.Key]string
	xids   []uint32
}

type named struct {
	relation string
	table    catalog.Key
	// isPart means that the relation is an index or TOAST.
	isPart bool
}

func newNames() *names {
	return &names{catalog: catalog.New(), files: map[xlog.Relation]named{}, tables: map[catalog.Key]string{}}
}

// beginNames takes the names of the oldest source that is of the segments' cluster.
func (a *analysis) beginNames(ctx context.Context) {
	n := a.names
	n.sources = slices.DeleteFunc(n.sources, func(s nameSource) bool { return s.systemID != a.first.SystemID || a.first.Magic.Major() == 0 })
	if len(n.sources) > 0 {
		a.assume(ctx, n.sources[0])
		n.sources = n.sources[1:]
	}
}

func (a *analysis) assume(ctx context.Context, source nameSource) {
	var assumed *catalog.Cluster
	files, err := source.open(ctx)
	if err == nil {
		assumed, err = catalog.Assume(ctx, files, a.first.Magic.Major())
	}
	if err != nil {
		a.warn("the names in %s cannot be read: %v", source.label, err)
		return
	}
	a.names.catalog = assumed
}

// finishNames asks later sources, the last first, for the files that were made in segments which the sample left out.
func (a *analysis) finishNames(ctx context.Context) {
	n := a.names
	if len(a.clusters) > 1 || a.first.Magic.Major() == 0 {
		clear(n.files)
		return
	}
	for file := range a.tally.relations {
		n.name(file, n.catalog.Relation(file))
	}
	count := min(len(n.sources), mostNameSources-1)
	for i := count; i > 0 && n.nameTheRest(a.tally.relations) > 0; i-- {
		a.assume(ctx, n.sources[i*len(n.sources)/count-1])
	}
	n.nameTheRest(a.tally.relations)
}

func (n *names) add(r *xlog.Record) {
	end, ok := r.TransactionEnd()
	if !ok {
		n.catalog.Replay(r)
		return
	}
	n.xids = r.AppendSubxacts(append(n.xids[:0], end.Xid))
	n.catalog.End(r, n.xids, end.Committed, func(t catalog.Transaction) {
		for _, file := range r.DroppedFiles() {
			row, _ := t.Owner(file)
			n.name(file, row)
		}
	})
}

func (n *names) name(file xlog.Relation, row *catalog.Row) {
	if row != nil && file != (xlog.Relation{}) {
		table := n.catalog.Table(row)
		n.files[file], n.tables[table.Key] = named{n.catalog.Name(row).String(), table.Key, table.Key != row.Key}, n.catalog.Name(table).String()
	}
}

// nameTheRest looks up the files that have no name yet, and returns how many remain.
func (n *names) nameTheRest(relations map[xlog.Relation]*relationTally) (unnamed int) {
	for file := range relations {
		if _, ok := n.files[file]; !ok && file != (xlog.Relation{}) {
			row := n.catalog.Relation(file)
			if n.name(file, row); row == nil {
				unnamed++
			}
		}
	}
	return unnamed
}
