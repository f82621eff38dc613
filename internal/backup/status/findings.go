package status

import "fmt"

// Kind is a kind of problem. Its text is in JSON and in metrics.
type Kind string

// The kinds.
const (
	NoRecovery     Kind = "no_recovery"
	UnusableBackup Kind = "unusable_backup"
	Hole           Kind = "hole"
	DamagedPack    Kind = "damaged_pack"
	StrayTimeline  Kind = "stray_timeline"
	FailedDrill    Kind = "failed_drill"
	OldBackup      Kind = "old_backup"
	OldWAL         Kind = "old_wal"
	OldDrill       Kind = "old_drill"
)

// Kinds returns all that Read reports.
func Kinds() []Kind {
	return []Kind{NoRecovery, UnusableBackup, Hole, DamagedPack, StrayTimeline, FailedDrill, OldBackup, OldWAL, OldDrill}
}

// Problem is something that needs a person.
type Problem struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

// Findings are what is wrong with an archive, and what else should be known.
type Findings struct {
	OK       bool      `json:"ok"`
	Problems []Problem `json:"problems"`
	Warnings []string  `json:"warnings"`
}

// NewFindings returns none, as lists that JSON does not turn into null.
func NewFindings() Findings { return Findings{Problems: []Problem{}, Warnings: []string{}} }

// Problem adds one.
func (f *Findings) Problem(kind Kind, format string, args ...any) {
	f.Problems = append(f.Problems, Problem{kind, fmt.Sprintf(format, args...)})
}

// Warn adds a warning.
func (f *Findings) Warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}
