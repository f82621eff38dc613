package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// The tables here serve both the text and the page. The first row of each is its heading.

func printStatus(w io.Writer, r *status.Report) {
	for _, row := range statusSummary(r) {
		fmt.Fprintf(w, "%s\t%s\n", row[0], row[1])
	}
	printTable(w, backupTable(r.Backups))
	printTable(w, timelineTable(r))
	printTable(w, spanTable(r.Spans))
	printFindings(w, r.Findings)
}

func printTable(w io.Writer, rows [][]string) {
	if len(rows) > 1 {
		fmt.Fprintln(w)
		for _, row := range rows {
			fmt.Fprintln(w, strings.TrimRight(strings.Join(row, "\t"), "\t"))
		}
	}
}

func printFindings(w io.Writer, f status.Findings) {
	fmt.Fprintln(w)
	for _, warning := range f.Warnings {
		fmt.Fprintln(w, "Warning:", printable(warning))
	}
	for _, p := range f.Problems {
		fmt.Fprintln(w, "Problem:", printable(p.Text))
	}
	if f.OK {
		fmt.Fprintln(w, "No problems found.")
	}
}

// inUTC rounds down to a second, and writes that as --to-time takes it.
func inUTC(t time.Time) string { return t.UTC().Format(time.DateTime) + "+00" }

// fromUTC rounds up, because a target before a backup's end is refused.
func fromUTC(t time.Time) string { return inUTC(t.Add(time.Second - 1)) }

func usable(r status.Recoveries) (n int) {
	for _, b := range r.Backups {
		if b.Usable {
			n++
		}
	}
	return n
}

func usableCount(r status.Recoveries) string {
	return fmt.Sprintf("%d of %d usable", usable(r), len(r.Backups))
}

func statusSummary(r *status.Report) [][]string {
	ago := func(t time.Time) string {
		if t.IsZero() {
			return "none"
		}
		return fmt.Sprintf("%s, %s ago", inUTC(t), max(r.Time.Sub(t), 0).Round(time.Second))
	}
	var segments int64
	for _, t := range r.Timelines {
		segments += t.Segments
	}
	walSize := byteSize(r.WALBytes)
	if !r.WALBytesExact {
		walSize = "about " + walSize
	}
	drill := "none"
	if d := r.LastDrill; d != nil && d.OK {
		drill = fmt.Sprintf("%s: %s restored in %.1f s and recovered in %.1f s", ago(d.Started), d.Backup, d.RestoreSeconds, d.RecoverySeconds)
	} else if d != nil {
		drill = ago(d.Started) + ": failed"
	}
	return [][]string{
		{"Archive", printable(r.Archive)},
		{"Backups", usableCount(r.Recoveries) + ", in " + byteSize(r.BackupBytes)},
		{"WAL", countOf(segments, "segment") + ", in " + walSize},
		{"Last backup", ago(r.LastBackup)}, {"Last WAL", ago(r.LastWAL)}, {"Last drill", drill},
	}
}

func backupTable(backups []status.Backup) [][]string {
	rows := [][]string{{"Backup", "Ended", "Timeline", "Cluster", "Added", "Recovers to", "Notes"}}
	for _, b := range backups {
		var notes []string
		reaches := fmt.Sprintf("%s on timeline %d", b.Reaches, b.ReachesTimeline)
		if b.Unproven {
			reaches = "unknown"
		} else if !b.Usable {
			reaches = "UNUSABLE"
		}
		if b.Pinned {
			notes = append(notes, "pinned")
		}
		if b.FromStandby {
			notes = append(notes, "from a standby")
		}
		if b.BadPages > 0 {
			notes = append(notes, countOf(b.BadPages, "bad page"))
		}
		if notes == nil {
			notes = []string{"-"}
		}
		rows = append(rows, []string{b.ID.String(), inUTC(b.Ended), fmt.Sprint(b.EndTimeline), byteSize(b.Bytes), byteSize(b.StoredBytes), reaches, strings.Join(notes, ", ")})
	}
	return rows
}

func spanTable(spans []status.Span) [][]string {
	rows := [][]string{{"Recoverable from", "To", "Timeline", "WAL"}}
	for _, s := range spans {
		from, to := fromUTC(s.From), inUTC(s.To)
		if to < from { // it is too short to round
			from, to = restore.FormatTime(s.From), restore.FormatTime(s.To)
		}
		if s.About.Sub(s.To) >= time.Second {
			to += ", and probably to about " + inUTC(s.About)
		}
		rows = append(rows, []string{from, to, fmt.Sprint(s.Timeline), fmt.Sprintf("%s to %s", s.FromLSN, s.ToLSN)})
	}
	return rows
}

// timelineTable draws each timeline below its parent.
func timelineTable(r *status.Report) [][]string {
	rows := [][]string{{"Timeline", "Forks at", "WAL"}}
	var draw func(t wal.Branch, twig, indent string)
	draw = func(t wal.Branch, twig, indent string) {
		name, held := fmt.Sprint(twig, t.Timeline), "none yet"
		if t.Timeline == r.Live {
			name += " (live)"
		}
		if len(t.Held) > 0 {
			held = fmt.Sprintf("%s to %s, %s", t.Held[0].Begin, t.Held[len(t.Held)-1].End, countOf(t.Segments, "segment"))
		}
		if len(t.Held) > 1 {
			held += fmt.Sprintf(" in %d stretches", len(t.Held))
		}
		rows = append(rows, []string{name, describeFork(t), held})
		children := slices.DeleteFunc(slices.Clone(r.Timelines), func(child wal.Branch) bool { return child.Parent != t.Timeline || child.Timeline <= t.Timeline })
		for i, child := range children {
			if i < len(children)-1 {
				draw(child, indent+"├─ ", indent+"│  ")
			} else {
				draw(child, indent+"└─ ", indent+"   ")
			}
		}
	}
	for _, t := range r.Timelines {
		if t.Parent == 0 || !slices.ContainsFunc(r.Timelines, func(parent wal.Branch) bool { return parent.Timeline == t.Parent }) {
			draw(t, "", "")
		}
	}
	return rows
}

func describeFork(t wal.Branch) string {
	switch {
	case t.Parent == 0:
		return "-"
	case t.Guessed:
		return fmt.Sprintf("about %s, probably from %d", t.Fork, t.Parent)
	}
	return fmt.Sprintf("%s, from %d", t.Fork, t.Parent)
}
