package retention

import (
	"fmt"
	"slices"
	"time"
)

// Policy says which backups stay.
type Policy struct {
	// Since is the start of the window, in which every moment is to be recoverable.
	Since time.Time
	// Daily, Weekly and Monthly keep the last backup of so many periods that have one, in UTC.
	Daily, Weekly, Monthly int
}

// Verdict is what a Policy makes of a backup.
type Verdict struct {
	// Reasons say why it stays. One that goes has none.
	Reasons []string
	// Window means that all WAL after it stays too, and not only its own.
	Window bool
}

// Judge returns a verdict for each backup. They are given in the order in which they ended.
// The timelines are all that may have been the real one at some time in the window.
func (h History) Judge(backups []Backup, timelines []uint32, p Policy) []Verdict {
	verdicts := make([]Verdict, len(backups))
	keep := func(i int, reason string) {
		if !slices.Contains(verdicts[i].Reasons, reason) {
			verdicts[i].Reasons = append(verdicts[i].Reasons, reason)
		}
	}
	for _, timeline := range timelines {
		base := h.base(backups, timeline, p.Since)
		for i, b := range backups {
			switch {
			case !b.endedBefore(p.Since) || !h.MayReach(b, timeline) || b.Start < base:
				continue
			case b.Start == base && !b.Unusable:
				keep(i, fmt.Sprint("the last before the window on timeline ", timeline))
			default:
				keep(i, fmt.Sprint("may be needed on timeline ", timeline))
			}
			verdicts[i].Window = true
		}
	}
	for i, b := range backups {
		if !b.endedBefore(p.Since) {
			keep(i, "in the window")
			verdicts[i].Window = true
		}
		if b.Pinned {
			keep(i, "pinned")
		}
	}
	// Each view is counted by itself, so that a broken backup, or one of a stray timeline, takes no other's place.
	views := []func(Backup) bool{func(Backup) bool { return true }, func(b Backup) bool { return !b.Unusable }}
	for _, timeline := range timelines {
		views = append(views, func(b Backup) bool { return !b.Unusable && h.Reaches(b, timeline) })
	}
	for _, sees := range views {
		for _, tier := range p.tiers() {
			periods := map[string]bool{}
			for i, b := range slices.Backward(backups) {
				if period := tier.period(b.Ended.UTC()); sees(b) && !periods[period] && len(periods) < tier.count {
					periods[period] = true
					keep(i, tier.name+" "+period)
				}
			}
		}
	}
	for i, b := range slices.Backward(backups) {
		if !b.Unusable {
			if len(verdicts[i].Reasons) == 0 {
				keep(i, "the last usable backup")
			}
			break
		}
	}
	return verdicts
}

type tier struct {
	name   string
	count  int
	period func(time.Time) string
}

func (p Policy) tiers() []tier {
	return []tier{
		{"daily", p.Daily, func(t time.Time) string { return t.Format(time.DateOnly) }},
		{"weekly", p.Weekly, func(t time.Time) string {
			year, week := t.ISOWeek()
			return fmt.Sprintf("%d-W%02d", year, week)
		}},
		{"monthly", p.Monthly, func(t time.Time) string { return t.Format("2006-01") }},
	}
}
