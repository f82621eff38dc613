package catalog

import (
	"cmp"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// change is the insertion or the deletion of a tuple. An update is both.
type change struct {
	number  int
	row     *Row // nil if the tuple is unknown
	xmin    uint32
	deletes bool
	// previous is the position of the record before the change's own.
	previous uint64
}

func (c *Cluster) note(xid uint32, folder xlog.Folder, catalog ID, t *tuple, ch change) {
	if t != nil {
		ch.row, ch.xmin = decodeRow(c.major, folder.Database, catalog, t.data), t.xmin
	}
	if ch.row != nil {
		c.followFileOf(folder, ch.row)
	}
	c.changes++
	ch.number = c.changes
	c.open[xid] = append(c.open[xid], ch)
}

// Transaction is what a transaction has done to the catalogs.
type Transaction struct {
	Changed []*Changed
	// Unexplained are files that it dropped, although we did not see what became of their relations.
	Unexplained []xlog.Relation

	cluster *Cluster
	// byFile has the relations that had each relfilenode, in order.
	byFile map[uint32][]*Changed
}

// Changed is what a transaction has done to one row.
type Changed struct {
	// Before is nil if the transaction made the row, and After if it dropped it.
	Before, After *Row
	// Truncated means that a table got a new file, which was not filled from its old one.
	Truncated bool
	// Intact is the last record after which a dropped database can still be used. Its files go before the commit.
	Intact uint64

	last *Row // the version that it inserted or deleted last
}

// Owner returns the relation that had a file, as it was before the transaction. If the transaction made it, that is nil, and isNew is set.
func (t Transaction) Owner(file xlog.Relation) (before *Row, isNew bool) {
	for _, sum := range t.byFile[file[2]] {
		if sum.Before != nil {
			return sum.Before, false
		}
		isNew = true
	}
	if row := t.cluster.Relation(file); row != nil && (!isNew || !row.assumed) {
		return row, false
	}
	return nil, isNew
}

// End follows a commit or an abort of xids: a transaction and its subtransactions. Before
// a commit takes effect, it calls committing, which still sees the names from before.
func (c *Cluster) End(r *xlog.Record, xids []uint32, commits bool, committing func(Transaction)) {
	var changes []change
	for _, xid := range xids {
		if own := c.open[xid]; own != nil {
			changes = append(changes, own...)
			delete(c.open, xid)
			if delete(c.failed, xid); !commits {
				c.failed[xid] = true
			}
		}
	}
	dropped := r.DroppedFiles()
	if commits {
		t := c.sumUp(changes, xids, dropped)
		committing(t)
		c.commit(t)
	}
	for _, file := range dropped {
		delete(c.heaps, file)
		delete(c.database(file[1]).mapped, file[2])
	}
}

func (c *Cluster) sumUp(changes []change, xids []uint32, dropped []xlog.Relation) Transaction {
	if len(changes) == 0 {
		return Transaction{Unexplained: dropped, cluster: c}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.number, b.number) })
	own := slices.Sorted(slices.Values(xids))
	t, byKey := Transaction{cluster: c, byFile: map[uint32][]*Changed{}}, map[Key]*Changed{}
	for _, ch := range changes {
		if ch.row == nil {
			continue
		}
		sum := byKey[ch.row.Key]
		if sum == nil {
			sum = &Changed{Intact: cmp.Or(c.invalidated[ch.row.OID], ch.previous)}
			byKey[ch.row.Key], t.Changed = sum, append(t.Changed, sum)
		}
		t.add(sum, ch, own)
	}
	for _, sum := range t.Changed {
		if sum.Before != nil { // it may not have been known
			c.put(sum.Before)
		}
	}
	for _, file := range dropped {
		if t.byFile[file[2]] == nil {
			t.Unexplained = append(t.Unexplained, file)
		}
	}
	return t
}

// add tells TRUNCATE from the other commands that give a table a new file. VACUUM FULL, CLUSTER and ALTER TABLE
// fill theirs under a transient relation, which is thus its first owner, and pg_repack under another table.
// SET TABLESPACE puts it elsewhere.
func (t Transaction) add(sum *Changed, ch change, own []uint32) {
	row := ch.row
	if filenode := row.file.filenode; filenode != 0 && !slices.Contains(t.byFile[filenode], sum) {
		owner, isTaken := t.cluster.database(row.DB).byFile[row.file]
		isFresh := t.byFile[filenode] == nil && !ch.deletes && (!isTaken || owner == row.OID)
		sum.Truncated = sum.Truncated || isFresh && sum.last != nil && sum.last.file.tablespace == row.file.tablespace
		t.byFile[filenode] = append(t.byFile[filenode], sum)
	}
	sum.last, sum.After = row, row
	if ch.deletes {
		sum.After = nil
		if _, isOwn := slices.BinarySearch(own, ch.xmin); !isOwn {
			sum.Before = row
		}
	}
}

func (c *Cluster) commit(t Transaction) {
	for _, sum := range t.Changed {
		key := sum.last.Key
		if c.remove(key); sum.After == nil && key.Catalog == Database {
			delete(c.databases, key.OID)
			delete(c.invalidated, key.OID)
		}
	}
	for _, sum := range t.Changed {
		if sum.After != nil {
			c.put(sum.After)
		}
	}
}
