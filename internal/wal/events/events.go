// Package events finds committed accidents in an archive's WAL: drops, truncations, and deletions or updates of many rows.
// It names them by the catalogs of a backup, which it follows through the WAL.
package events

import (
	"context"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// Kind is a kind of Event.
type Kind string

// The last two are no accidents, and serve to find one's bearings.
const (
	Drop         Kind = "drop"
	Truncate     Kind = "truncate"
	Delete       Kind = "delete"
	Update       Kind = "update"
	RestorePoint Kind = "restore-point"
	Promotion    Kind = "promotion"
)

// Kinds returns all of them.
func Kinds() []Kind { return []Kind{Drop, Truncate, Delete, Update, RestorePoint, Promotion} }

// Object is what an accident befell.
type Object string

// A partitioned table is a Table too.
const (
	Table    Object = "table"
	Schema   Object = "schema"
	Database Object = "database"
)

// Event is what one transaction did to one object, or a landmark.
type Event struct {
	Kind   Kind   `json:"kind"`
	Object Object `json:"object,omitempty"`
	// Table is the object's name just before the commit, or the numbers of its file.
	Table string `json:"table"`
	// Xid is the top-level transaction.
	Xid  uint32    `json:"xid"`
	Time time.Time `json:"time"`
	// Rows is nil but for Delete and Update.
	Rows *int64 `json:"rows"`
	// AtLeast means that the transaction may have begun before the WAL that could be read.
	AtLeast  bool        `json:"at_least,omitzero"`
	LSN      walfile.LSN `json:"lsn"`
	Timeline uint32      `json:"timeline"`
	// Name is that of a restore point.
	Name string `json:"name,omitempty"`
	// Partitions are those below Table that hold the affected rows.
	Partitions []Partition `json:"partitions,omitempty"`
	// PartOf is the schema with which a table was dropped.
	PartOf string   `json:"part_of,omitempty"`
	Notes  []string `json:"notes,omitempty"`

	// Recovery is nil unless a backup and unbroken WAL lead up to an accident.
	Recovery *Recovery `json:"-"`
	// names are those that a filter can match: the object's own, and those of the partitions above and below it.
	names []catalog.Name
}

// Partition is a part of an event on a partitioned table.
type Partition struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows,omitzero"`
}

// Recovery says how to get back what an accident took.
type Recovery struct {
	// ToLSN, unless it is 0, is the target in place of the moment before the commit. A database's files go before that.
	ToLSN walfile.LSN
	// Timeline is the one to follow, or 0 if the archive has only one.
	Timeline uint32
	// Tables are those that can be extracted.
	Tables []string
}

// Backup is one whose catalogs can be read.
type Backup struct {
	retention.Backup
	Major       int
	SystemID    uint64
	SegmentSize int64
	Open        func(context.Context) (catalog.Files, error)
}

// DefaultMinRows is the default of Config.MinRows.
const DefaultMinRows = 1000

// Config says what to look for. Its zero times and empty lists leave nothing out.
type Config struct {
	Since, Until time.Time
	Kinds        []Kind
	// Tables are names, or their first or last parts.
	Tables []sqlname.Name
	// MinRows is how many rows of one table a transaction has to delete, or to update.
	MinRows int64
	// Timeline, unless it is 0, is the only one whose path is read.
	Timeline uint32
	// Spool is as in wal.FetchOptions.
	Spool   string
	Backups []Backup
	// Progress, if set, is told how many bytes of WAL have been read.
	Progress func(done, total int64)
}

// Report is the result of a search.
type Report struct {
	Events   []Event
	Warnings []string
	// Faults are the holes and the damage in the WAL, which may hide events.
	Faults []error
	// LastCommit is the latest that was read.
	LastCommit time.Time
}

func (c *Config) covers(t time.Time) bool {
	return !t.Before(c.Since) && (c.Until.IsZero() || !t.After(c.Until))
}

func (c *Config) wants(e *Event) bool {
	if len(c.Kinds) > 0 && !slices.Contains(c.Kinds, e.Kind) {
		return false
	}
	return len(c.Tables) == 0 || slices.ContainsFunc(c.Tables, func(wanted sqlname.Name) bool {
		return slices.ContainsFunc(e.names, func(n catalog.Name) bool { return matches(wanted, n.Parts) })
	})
}

// matches takes a name's first or last parts. A database or a schema also matches the full name of what it holds.
func matches(wanted, name []string) bool {
	n := min(len(wanted), len(name))
	return slices.Equal(wanted[:n], name[:n]) || slices.Equal(wanted, name[len(name)-n:])
}
