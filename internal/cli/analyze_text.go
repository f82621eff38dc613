package cli

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/pgcinch/pgcinch/internal/wal/analyze"
)

const textWidth = 100

func writeAnalysis(w io.Writer, r *analyze.Report) {
	for _, line := range describeInput(r) {
		writeWrapped(w, "", line)
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(w, "Warning:", printable(warning))
	}
	for _, t := range analysisTables(r) {
		fmt.Fprintf(w, "\n%s\n", strings.ToUpper(t.title))
		writeAligned(w, t)
		writeWrapped(w, "", t.note)
	}
	fmt.Fprintln(w, "\nRECOMMENDATION")
	for _, advice := range r.Recommendations {
		writeWrapped(w, "- ", advice)
	}
}

// writeAligned sets the first column flush left, and the figures flush right.
func writeAligned(w io.Writer, t analysisTable) {
	lines := [][]string{t.columns}
	for _, row := range t.rows {
		lines = append(lines, row.cells)
	}
	widths := make([]int, len(t.columns))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, line := range lines {
		fmt.Fprintf(w, "%-*s", widths[0], line[0])
		for i, cell := range line[1:] {
			fmt.Fprintf(w, "  %*s", widths[i+1], cell)
		}
		fmt.Fprintln(w)
	}
}

func writeWrapped(w io.Writer, bullet, text string) {
	var line string
	for word := range strings.SplitSeq(text, " ") {
		if line != "" && len(bullet)+len(line)+len(word) > textWidth {
			fmt.Fprintln(w, bullet+strings.TrimSpace(line))
			bullet, line = strings.Repeat(" ", len(bullet)), ""
		}
		line += word + " "
	}
	if text != "" {
		fmt.Fprintln(w, bullet+strings.TrimSpace(line))
	}
}
