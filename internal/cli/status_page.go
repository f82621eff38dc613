package cli

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal"
)

const statusPageHead = pageTop + `<title>Archive status</title>
<style>
:root { color-scheme: light dark; --faint: #8883 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2rem 0 .5rem; font-size: 1.2rem }
p { margin: .4rem 0; overflow-wrap: anywhere }
.sound, .warning, .problem { border-left: 4px solid #3a9d5d; padding-left: .6rem }
.warning { border-color: #e08a2e } .problem { border-color: #d6453d }
.scroll { overflow-x: auto; margin: .6rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.4rem .2rem 0; text-align: left; white-space: pre; border-bottom: 1px solid var(--faint) }
svg { display: block; width: 100%; min-width: 44rem; fill: currentColor; font-size: 13px }
line { stroke: #888 }
.held { color: #999 } .good { color: #3a9d5d } .bad { color: #d6453d } .backup { color: #4a78c2 } .wal { color: #e08a2e }
</style>
<h1>Archive status</h1>
`

// The charts' measures.
const (
	chartWidth, chartLeft, chartRight = 1000, 110, 985
	laneHeight, growthHeight          = 44, 200
)

// statusPage returns the report as one page that loads and runs nothing.
func statusPage(r *status.Report) []byte {
	page := bytes.NewBufferString(statusPageHead)
	if r.OK {
		element(page, "p", "sound", "No problems found.")
	}
	for _, p := range r.Problems {
		element(page, "p", "problem", "Problem: "+printable(p.Text))
	}
	for _, warning := range r.Warnings {
		element(page, "p", "warning", "Warning: "+printable(warning))
	}
	writeTable(page, append([][]string{{"As of", inUTC(r.Time)}}, statusSummary(r)...), "td")
	element(page, "h2", "", "Recoverable")
	writeTable(page, spanTable(r.Spans), "th")
	element(page, "h2", "", "Timelines")
	drawTimelines(page, r)
	writeTable(page, timelineTable(r), "th")
	element(page, "h2", "", "Growth")
	drawGrowth(page, r.Growth)
	element(page, "h2", "", "Backups")
	backups := backupTable(r.Backups)
	slices.Reverse(backups[1:])
	writeTable(page, backups, "th")
	page.WriteString("</html>\n")
	return page.Bytes()
}

func writeTable(page *bytes.Buffer, rows [][]string, firstTag string) {
	if len(rows) < 2 {
		element(page, "p", "", "None.")
		return
	}
	page.WriteString(`<div class="scroll"><table>`)
	tag := firstTag
	for _, row := range rows {
		page.WriteString("<tr>")
		element(page, tag, "", row...)
		tag = "td"
	}
	page.WriteString("</table></div>\n")
}

// writeLegend takes a class, a mark and a meaning for each entry.
func writeLegend(page *bytes.Buffer, entries ...[3]string) {
	page.WriteString("<p>")
	for _, e := range entries {
		element(page, "span", e[0], e[1])
		element(page, "span", "", e[2]+"\u2003")
	}
	page.WriteString("</p>\n")
}

func openChart(page *bytes.Buffer, height int, label string) {
	fmt.Fprintf(page, `<div class="scroll"><svg viewBox="0 0 %d %d" role="img" aria-label="%s">`, chartWidth, height, label)
}

func closeChart(page *bytes.Buffer, y int, first, last string) {
	fmt.Fprintf(page, `<text x="%d" y="%d">%s</text><text x="%d" y="%[2]d" text-anchor="end">%[5]s</text></svg></div>`+"\n", chartLeft, y, first, chartRight, last)
}

// drawTimelines gives each timeline a lane, along the positions of the WAL.
func drawTimelines(page *bytes.Buffer, r *status.Report) {
	low, high, lanes := walfile.LSN(math.MaxUint64), walfile.LSN(0), map[uint32]int{}
	for i, t := range r.Timelines {
		if lanes[t.Timeline] = i*laneHeight + laneHeight/2; len(t.Held) > 0 {
			low, high = min(low, t.Held[0].Begin), max(high, t.Held[len(t.Held)-1].End)
		}
	}
	if high == 0 {
		return
	}
	x := func(lsn walfile.LSN) float64 {
		return chartLeft + (chartRight-chartLeft)*float64(min(max(lsn, low), high)-low)/float64(high-low)
	}
	bar := func(class string, timeline uint32, h wal.Held) {
		if y, ok := lanes[timeline]; ok && h.Begin < h.End {
			fmt.Fprintf(page, `<rect class="%s" x="%.1f" y="%d" width="%.1f" height="10"><title>%s to %s</title></rect>`, class, x(h.Begin), y, max(x(h.End)-x(h.Begin), 2), h.Begin, h.End)
		}
	}
	writeLegend(page, [3]string{"good", "■", "recoverable"}, [3]string{"held", "■", "other WAL"}, [3]string{"bad", "■", "hole"},
		[3]string{"backup", "▼", "backup"}, [3]string{"bad", "▼", "unusable backup"})
	openChart(page, len(lanes)*laneHeight+20, "The timelines, along the WAL")
	for _, t := range r.Timelines {
		y := lanes[t.Timeline] + 5
		fmt.Fprintf(page, `<text y="%d">Timeline %d</text>`, y+4, t.Timeline)
		if parent, ok := lanes[t.Parent]; ok {
			fmt.Fprintf(page, `<path d="M%.1f %dV%dh8" fill="none" stroke="#888" stroke-width="2"><title>%s</title></path>`, x(t.Fork), parent+5, y, describeFork(t))
		}
		for _, h := range t.Held {
			bar("held", t.Timeline, h)
		}
	}
	for _, s := range r.Spans {
		for _, part := range s.Path {
			bar("good", part.Timeline, wal.Held{Begin: max(part.Begin, s.FromLSN), End: min(part.End, s.ToLSN)})
		}
	}
	for _, h := range r.Holes {
		bar("bad", h.Timeline, wal.Held{Begin: h.Begin, End: h.End})
	}
	for _, b := range r.Backups {
		class := "backup"
		if !b.Usable && !b.Unproven {
			class = "bad"
		}
		if y, ok := lanes[b.EndTimeline]; ok {
			fmt.Fprintf(page, `<path class="%s" d="M%.1f %d l-5 -10 h10z"><title>%s</title></path>`, class, x(b.End), y-1, b.ID)
		}
	}
	closeChart(page, len(lanes)*laneHeight+12, low.String(), high.String())
}

// drawGrowth stacks the WAL on the backups.
func drawGrowth(page *bytes.Buffer, growth []status.Size) {
	if len(growth) == 0 {
		element(page, "p", "", "Nothing is stored.")
		return
	}
	const top, bottom = 10, 10 + growthHeight
	first, last := growth[0], growth[len(growth)-1]
	span, total := max(last.Time.Sub(first.Time), time.Second), last.Backups+last.WAL
	writeLegend(page, [3]string{"backup", "■", "backups"}, [3]string{"wal", "■", "WAL"}, [3]string{"", "", "What the archive holds now, by when it was stored"})
	openChart(page, bottom+24, "The size of the archive over time")
	area := func(class string, size func(status.Size) int64) {
		fmt.Fprintf(page, `<path class="%s" d="M%d %d`, class, chartLeft, bottom)
		for _, s := range growth {
			fmt.Fprintf(page, "H%.1fV%.1f", chartLeft+(chartRight-chartLeft-4)*float64(s.Time.Sub(first.Time))/float64(span), bottom-growthHeight*ratio(size(s), total))
		}
		fmt.Fprintf(page, `H%dV%dz"/>`, chartRight, bottom)
	}
	area("wal", func(s status.Size) int64 { return s.Backups + s.WAL })
	area("backup", func(s status.Size) int64 { return s.Backups })
	for half := range int64(3) {
		y := bottom - half*growthHeight/2
		fmt.Fprintf(page, `<line x1="%d" x2="%d" y1="%d" y2="%[3]d" opacity=".4"/><text x="%d" y="%d" text-anchor="end">%s</text>`, chartLeft, chartRight, y, chartLeft-8, y+4, byteSize(total*half/2))
	}
	closeChart(page, top+growthHeight+18, inUTC(first.Time), inUTC(last.Time))
}
