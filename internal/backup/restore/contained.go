package restore

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// This file serves those who run the recovery themselves, with a configuration of their own.

// Needs is what a recovery needs of its server.
type Needs struct {
	// Last is where the last record to replay starts, and End where it ends.
	Last, End walfile.LSN
	// Tablespaces are the records of CREATE TABLESPACE.
	Tablespaces []xlog.Record
	// Copies are the databases that replay makes from another's files.
	Copies []DatabaseCopy
	// Extension tells that some records can be replayed only by a preloaded library.
	Extension bool
	Limits    xlog.Limits
	Ancestry  walfile.Ancestry
	// Settings are those of the backup's configuration.
	Settings map[string]string
}

// DatabaseCopy has the OIDs of a template, and of a database that is made from it.
type DatabaseCopy struct{ From, To uint32 }

// firstCustomRmgr is RM_MIN_CUSTOM_ID.
const firstCustomRmgr = 128

// Add takes note of the next record to replay.
func (n *Needs) Add(record *xlog.Record) {
	n.Last, n.End = walfile.LSN(record.LSN), walfile.LSN(record.End)
	n.Extension = n.Extension || record.Rmgr >= firstCustomRmgr
	if from, to, ok := record.CopiedDatabase(); ok {
		n.Copies = append(n.Copies, DatabaseCopy{from, to})
	}
	if _, ok := record.CreatedTablespace(); ok {
		kept := *record
		kept.Blocks, kept.Main = nil, slices.Clone(record.Main)
		n.Tablespaces = append(n.Tablespaces, kept)
	}
}

// Needs is for after Run, and covers only the WAL that was checked.
func (p *Plan) Needs() (Needs, error) {
	control, err := datadir.ParseControl([]byte(p.backup.Root.Control))
	needs := p.replay.needs
	needs.Limits, needs.Ancestry, needs.Settings = higher(control.Limits, p.replay.limits), p.ancestry, p.inherited
	return needs, err
}

// contain keeps the restore away from the folders of the original's tablespaces.
func (p *Plan) contain() {
	if p.config.Contained == "" {
		return
	}
	p.config.Tablespaces, p.replay.tablespaces = map[string]string{}, nil
	for _, t := range p.backup.Root.Tablespaces {
		p.config.Tablespaces[fmt.Sprint(t.OID)] = filepath.Join(p.config.Contained, fmt.Sprint(t.OID))
	}
}
