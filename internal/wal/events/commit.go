package events

import (
	"cmp"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// commit makes events of one transaction. The catalog is still as it was before.
type commit struct {
	catalog *catalog.Cluster
	catalog.Transaction
	activity
	minRows int64

	found []Event
	// isUnclear means that a file of an unknown relation was replaced, by a TRUNCATE or by something harmless.
	isUnclear bool
}

// share is one table's part in an event.
type share struct {
	table *catalog.Row
	rows  int64
}

func (c *commit) events() []Event {
	c.addRows(Update, func(f fileActivity) int64 { return f.updated })
	c.addRows(Delete, func(f fileActivity) int64 { return f.deleted })
	if len(c.Changed)+len(c.Unexplained) > 0 {
		c.addTruncations()
		c.addDrops()
	}
	return c.found
}

// add makes an event on what a row describes. The shares may be those of its partitions.
func (c *commit) add(kind Kind, object Object, row *catalog.Row, shares []share) *Event {
	name := c.catalog.Name(row)
	e := Event{Kind: kind, Object: object, Table: name.String(), Recovery: &Recovery{}, names: []catalog.Name{name}}
	named := map[catalog.Key]bool{row.Key: true}
	for _, s := range shares {
		if s.table.Key != row.Key {
			e.Partitions = append(e.Partitions, Partition{c.catalog.Name(s.table).String(), s.rows})
		}
		for _, related := range c.lineage(s.table) {
			if !named[related.Key] {
				named[related.Key], e.names = true, append(e.names, c.catalog.Name(related))
			}
		}
	}
	slices.SortFunc(e.Partitions, func(a, b Partition) int { return cmp.Compare(a.Table, b.Table) })
	if row.IsUnlogged() {
		e.Notes = append(e.Notes, "the table is unlogged, so no recovery has its rows")
	}
	c.found = append(c.found, e)
	return &c.found[len(c.found)-1]
}

func (c *commit) addUnnamed(kind Kind, file xlog.Relation, note string) *Event {
	c.found = append(c.found, Event{Kind: kind, Object: Table, Table: file.String(), Recovery: &Recovery{}, Notes: []string{note}})
	return &c.found[len(c.found)-1]
}

// lineage returns a table, and then the tables of which it is a partition.
func (c *commit) lineage(table *catalog.Row) (all []*catalog.Row) {
	for ; table != nil && !slices.Contains(all, table); table = c.catalog.Parent(table) {
		all = append(all, table)
	}
	return all
}

// grouped calls add for each table that top returns for some of the shares.
func grouped(shares []share, top func(*catalog.Row) *catalog.Row, add func(*catalog.Row, []share)) {
	var tops []*catalog.Row
	groups := map[catalog.Key][]share{}
	for _, s := range shares {
		row := top(s.table)
		if groups[row.Key] == nil {
			tops = append(tops, row)
		}
		groups[row.Key] = append(groups[row.Key], s)
	}
	for _, row := range tops {
		add(row, groups[row.Key])
	}
}

// highest returns a function that goes up from a partition for as long as its parent is affected.
func (c *commit) highest(isAffected func(*catalog.Row) bool) func(*catalog.Row) *catalog.Row {
	return func(table *catalog.Row) *catalog.Row {
		for _, parent := range c.lineage(table)[1:] {
			if !isAffected(parent) {
				break
			}
			table = parent
		}
		return table
	}
}

// addRows counts a partitioned table's rows together, and names the lowest table that holds them all.
func (c *commit) addRows(kind Kind, rowsOf func(fileActivity) int64) {
	var total int64
	for _, f := range c.files {
		total += rowsOf(f)
	}
	if total < c.minRows {
		return
	}
	shares := c.sharesOf(kind, rowsOf)
	grouped(shares, c.highest(func(*catalog.Row) bool { return true }), func(_ *catalog.Row, shares []share) {
		rows, common := int64(0), c.lineage(shares[0].table)
		for _, s := range shares {
			lineage := c.lineage(s.table)
			rows, common = rows+s.rows, slices.DeleteFunc(common, func(r *catalog.Row) bool { return !slices.Contains(lineage, r) })
		}
		if rows >= c.minRows {
			c.add(kind, Table, common[0], shares).Rows = &rows
		}
	})
}

// sharesOf sums rows by table, leaving out tables that the transaction made itself. An unknown file becomes an event at once.
func (c *commit) sharesOf(kind Kind, rowsOf func(fileActivity) int64) (shares []share) {
	var files []xlog.Relation
	byFile, places := map[xlog.Relation]int64{}, map[catalog.Key]int{}
	for _, f := range c.files {
		if rows := rowsOf(f); rows > 0 {
			if byFile[f.file] == 0 {
				files = append(files, f.file)
			}
			byFile[f.file] += rows
		}
	}
	for _, file := range files {
		rows := byFile[file]
		switch table, isNew := c.Owner(file); {
		case table == nil && !isNew && !catalog.IsInitial(file) && rows >= c.minRows:
			c.addUnnamed(kind, file, "the file may be that of a TOAST table or a catalog").Rows = &rows
		case table != nil && table.IsUserTable():
			if _, ok := places[table.Key]; !ok {
				places[table.Key], shares = len(shares), append(shares, share{table: table})
			}
			shares[places[table.Key]].rows += rows
		}
	}
	return shares
}

// addTruncations names a partitioned table if all its partitions were truncated. Its own row does not change.
func (c *commit) addTruncations() {
	emptied := map[catalog.Key]bool{}
	for _, f := range c.files {
		// TRUNCATE empties in place a file that is new in the same transaction. VACUUM does so too, but changes no row of pg_class.
		if table, _ := c.Owner(f.file); f.emptied && table != nil {
			emptied[table.Key] = true
		}
	}
	var shares []share
	parts := map[catalog.Key]int{}
	isWhole := func(parent *catalog.Row) bool { return parts[parent.Key] == c.catalog.Partitions(parent) }
	for _, ch := range c.Changed {
		if ch.Before == nil || ch.After == nil || !ch.Before.IsUserTable() || !ch.Truncated && !emptied[ch.Before.Key] {
			continue
		}
		shares = append(shares, share{table: ch.Before})
		for _, parent := range c.lineage(ch.Before)[1:] {
			if parts[parent.Key]++; !isWhole(parent) {
				break
			}
		}
	}
	grouped(shares, c.highest(isWhole), func(table *catalog.Row, shares []share) { c.add(Truncate, Table, table, shares) })
}

func (c *commit) addDrops() {
	var shares []share
	gone := map[catalog.Key]string{}
	for _, ch := range c.Changed {
		switch row := ch.Before; {
		case row == nil || ch.After != nil:
		case row.Catalog == catalog.Database:
			c.add(Drop, Database, row, nil).Recovery.ToLSN = walfile.LSN(ch.Intact)
		case row.Catalog == catalog.Namespace:
			gone[row.Key] = c.add(Drop, Schema, row, nil).Table
		case row.IsUserTable():
			gone[row.Key], shares = c.catalog.Name(row).String(), append(shares, share{table: row})
		}
	}
	shares = append(shares, c.unexplainedDrops()...)
	grouped(shares, c.highest(func(parent *catalog.Row) bool { return gone[parent.Key] != "" }), func(table *catalog.Row, shares []share) {
		c.add(Drop, Table, table, shares).PartOf = gone[table.Schema()]
	})
}

// unexplainedDrops goes by the files that a commit removes, where the change to pg_class could not be read.
// It returns the known tables among them. The unknown files become one event, since most are indexes and TOAST.
func (c *commit) unexplainedDrops() (shares []share) {
	var unknown []xlog.Relation
	for _, file := range c.Unexplained {
		switch row := c.catalog.Relation(file); {
		case catalog.IsInitial(file) || row != nil && !row.IsUserTable():
		case c.createsFile:
			c.isUnclear = true
		case row != nil:
			shares = append(shares, share{table: row})
		default:
			unknown = append(unknown, file)
		}
	}
	if len(unknown) > 0 {
		oldest := slices.MinFunc(unknown, func(a, b xlog.Relation) int { return cmp.Compare(a[2], b[2]) })
		c.addUnnamed(Drop, oldest, "the file may be that of an index or a sequence")
	}
	return shares
}
