package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/wal/events"
)

const (
	// accidentsWithCommands is how many transactions, the last ones, get their commands printed.
	accidentsWithCommands = 5
	eventTimeLayout       = "2006-01-02 15:04:05.000000-07:00"
)

// listedEvent is an event as --json shows it.
type listedEvent struct {
	events.Event
	Restore string `json:"restore_command,omitempty"`
	Extract string `json:"extract_command,omitempty"`
}

// wayBack writes the commands that undo an accident. It has the flags with which they use the same archive.
type wayBack struct{ flags []string }

func newWayBack(cmd *cobra.Command) (wayBack, error) {
	args, err := commandLike(cmd, "wal", "fetch") // which has just the flags for the archive, its keys and the spool
	if err != nil {
		return wayBack{}, err
	}
	return wayBack{args[3:]}, nil
}

// commands takes events of one transaction. It returns nothing for what cannot be had.
func (w wayBack) commands(transaction []events.Event) (restore, extract string) {
	e := transaction[0]
	if e.Recovery == nil {
		return "", ""
	}
	target := []string{"--before-xid", fmt.Sprint(e.Xid)}
	if e.Recovery.ToLSN != 0 {
		target = []string{"--to-lsn", e.Recovery.ToLSN.String()}
	}
	name := fmt.Sprint("before-", e.Xid)
	if e.Recovery.Timeline != 0 { // another may have the same xid
		target, name = append(target, "--timeline", fmt.Sprint(e.Recovery.Timeline)), fmt.Sprint(name, "-timeline-", e.Timeline)
	}
	line := func(command string, before []string, after ...string) string {
		return shellcmd.Line(slices.Concat([]string{"pgcinch", command}, w.flags, before, target, after)...)
	}
	var tables []string
	for _, e := range transaction {
		for _, table := range e.Recovery.Tables {
			if !slices.Contains(tables, table) {
				tables = append(tables, "--table", table)
			}
		}
	}
	if len(tables) > 0 {
		extract = line("extract", tables, "-o", name+".sql")
	}
	return line("restore", nil, "-D", name), extract
}

func (w wayBack) listed(found []events.Event) []listedEvent {
	all := make([]listedEvent, len(found))
	for i, e := range found {
		all[i].Event = e
		all[i].Restore, all[i].Extract = w.commands(found[i : i+1])
	}
	return all
}

func printEvents(w io.Writer, r *events.Report, way wayBack) {
	if len(r.Events) == 0 {
		fmt.Fprintln(w, "No events were found.")
	} else {
		printEventTable(w, r.Events)
	}
	if !r.LastCommit.IsZero() {
		fmt.Fprintf(w, "\nThe last commit that was read is of %s.\n", r.LastCommit.Local().Format(eventTimeLayout))
	}
	var transactions [][]events.Event
	for _, e := range r.Events {
		switch n := len(transactions) - 1; {
		case e.Recovery == nil:
		case n >= 0 && transactions[n][0].LSN == e.LSN && transactions[n][0].Timeline == e.Timeline:
			transactions[n] = append(transactions[n], e)
		default:
			transactions = append(transactions, []events.Event{e})
		}
	}
	if earlier := len(transactions) - accidentsWithCommands; earlier > 0 {
		fmt.Fprintf(w, "For the commands of %s, narrow the list with --table, --kind or --until.\n", countOf(int64(earlier), "earlier transaction"))
		transactions = transactions[earlier:]
	}
	for _, t := range transactions {
		restore, extract := way.commands(t)
		what := "the whole cluster"
		if extract != "" {
			what, extract = what+", or only its tables", "  "+extract+"\n"
		}
		which := string(t[0].Kind)
		if t[0].Recovery.Timeline != 0 {
			which += fmt.Sprint(", on timeline ", t[0].Timeline)
		}
		fmt.Fprintf(w, "\nAs it was just before transaction %d (%s), %s:\n  %s\n%s", t[0].Xid, which, what, restore, extract)
	}
}

// printEventTable prints each note once, below the table.
func printEventTable(w io.Writer, found []events.Event) {
	var notes []string
	fmt.Fprintln(w, "TIME\tKIND\tXID\tLSN\tROWS\tWHAT")
	for _, e := range found {
		xid, rows, what := "", "", describeEvent(e)
		if e.Xid != 0 {
			xid = fmt.Sprint(e.Xid)
		}
		if e.Rows != nil {
			rows = grouped(*e.Rows)
		}
		for _, note := range e.Notes {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
			what += fmt.Sprintf(" [%d]", slices.Index(notes, note)+1)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", e.Time.Local().Format(eventTimeLayout), e.Kind, xid, e.LSN, rows, what)
	}
	for i, note := range notes {
		if i == 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "[%d] %s%s.\n", i+1, strings.ToUpper(note[:1]), note[1:])
	}
}

func describeEvent(e events.Event) string {
	switch {
	case e.Kind == events.RestorePoint:
		return printable(e.Name)
	case e.Kind == events.Promotion:
		return fmt.Sprint("timeline ", e.Timeline, " begins")
	case e.Object != events.Table:
		return fmt.Sprint(e.Object, " ", printable(e.Table))
	}
	text := printable(e.Table)
	if n := len(e.Partitions); n > 0 {
		text += " (" + countOf(int64(n), "partition") + ")"
	}
	if e.PartOf != "" {
		text += ", with its schema"
	}
	return text
}
