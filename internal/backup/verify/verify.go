// Package verify reads an archive as restores would, and says what any damage costs.
//
// It resolves every backup, decodes each chunk once however many backups share it, and replays
// the records of the WAL that joins the backups. It writes nothing but the marks of damaged backups.
package verify

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// Config says how much to read. The zero value reads everything.
type Config struct {
	// SkipChecked skips what this host has found sound within that time.
	SkipChecked time.Duration
	// Share, if above 1, reads one of that many shares of the data, and the next share on the next run.
	Share int
	// Progress, if set, is told how many bytes of the backups, and then of the WAL, are done.
	Progress func(done, total int64)
}

// The kinds of problem that status does not know.
const (
	DamagedObject status.Kind = "damaged_object"
	BadWAL        status.Kind = "bad_wal"
)

// Report is what a run found.
type Report struct {
	status.Findings
	// Complete means that nothing was skipped.
	Complete bool `json:"complete"`
	// Chunks and WALFiles count what was read and found sound. Bytes is what the chunks decode to.
	Chunks   int64     `json:"chunks"`
	Bytes    int64     `json:"chunk_bytes"`
	WALFiles int64     `json:"wal_files"`
	Damage   []*Damage `json:"damage"`
	status.Recoveries
}

// Damage is an object that cannot be read, and what that costs.
type Damage struct {
	// Object is empty if the fault is not a bundle's.
	Object string `json:"object,omitempty"`
	Cause  string `json:"cause"`
	Costs  []Cost `json:"costs"`
}

// Cost is what one backup loses.
type Cost struct {
	Backup manifest.ID `json:"backup"`
	// Files are the first maxNamedFiles of FileCount. There are none if the manifest is lost.
	Files     []string `json:"files"`
	FileCount int      `json:"file_count"`

	last string // the file that was counted last
}

const maxNamedFiles = 100

type verifier struct {
	Config
	*Report
	*status.Contents
	wal     *wal.Archive
	backups *backup.Archive
	ledger  *ledger
	chunks  chunkSet
	// faults has the chunks that do not decode, and damage the objects at fault.
	faults map[key]error
	damage map[string]*Damage
	// replayed has the blocks of WAL that are sound or skipped, and covered their segments.
	replayed map[key]bool
	covered  map[uint32][]wal.Held
	// suspect are the blocks that have failed.
	suspect []block
	// marked are the backups that had the mark of damage when the run began, or have got it since.
	marked map[manifest.ID]bool
}

// Run verifies an archive. An error means that it could not finish.
func Run(ctx context.Context, archived *wal.Archive, config Config) (_ *Report, err error) {
	if config.Progress == nil {
		config.Progress = func(_, _ int64) {}
	}
	v := &verifier{
		Config: config, Report: &Report{Findings: status.NewFindings(), Complete: true, Damage: []*Damage{}},
		wal: archived, backups: backup.New(archived.Core()), ledger: openLedger(archived.Cache(), config),
		chunks: newChunkSet(maxRemembered), faults: map[key]error{}, damage: map[string]*Damage{}, replayed: map[key]bool{}, covered: map[uint32][]wal.Held{},
	}
	if v.Contents, err = status.List(ctx, archived, &v.Findings); err != nil {
		return nil, err
	}
	defer v.ledger.save() // a run that fails need not start from nothing
	v.setMarksAside()
	if err := v.checkBackups(ctx); err != nil {
		return nil, err
	}
	before := status.Assess(v.WAL, v.Listed, v.Faults)
	if err := v.checkWAL(ctx); err != nil {
		return nil, err
	}
	v.settleMarks(ctx, before)
	if v.Recoveries, err = v.Assess(ctx); err != nil {
		return nil, err
	}
	stray, err := archived.FindStray(ctx, v.WAL.Map)
	if err = cmp.Or(err, status.DateSpans(ctx, archived, v.WAL.SegmentSize, v.Spans)); err != nil {
		return nil, err
	}
	v.reportDamage()
	v.Judge(v.WAL, v.Live(stray), &v.Findings)
	v.OK = len(v.Problems) == 0
	v.ledger.Turn++
	return v.Report, nil
}

// reportDamage leaves out what only costs backups that have expired meanwhile.
func (v *verifier) reportDamage() {
	for _, name := range slices.Sorted(maps.Keys(v.damage)) {
		d := v.damage[name]
		d.Costs = slices.DeleteFunc(d.Costs, func(c Cost) bool {
			return !slices.ContainsFunc(v.Listed, func(l backup.Listed) bool { return l.ID == c.Backup })
		})
		if len(d.Costs) > 0 {
			v.Damage = append(v.Damage, d)
			v.Problem(DamagedObject, "%s", d.Cause)
		}
	}
	if len(v.Damage) > 0 && !v.Complete {
		v.Warn("the damage may cost more than is named, since this run did not read everything")
		for _, l := range v.Listed {
			v.ledger.forget(backupKey(l.Summary))
		}
	}
}
