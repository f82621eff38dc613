package cli

import (
	"bytes"
	"fmt"
	"html"
	"slices"

	"github.com/pgcinch/pgcinch/internal/wal/analyze"
)

// pageTop begins every page. They are written by hand because html/template would slow down every start of the program.
const pageTop = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
`

const pageHead = pageTop + `<title>WAL analysis</title>
<style>
:root { color-scheme: light dark; --faint: #8883; --series0: #6a8fc7; --series1: #e08a2e }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 .5rem; font-size: 1.2rem }
p { margin: .3rem 0; overflow-wrap: anywhere }
.note { opacity: .75; font-size: .9rem }
.warning { border-left: 4px solid var(--series1); padding-left: .6rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--faint) }
th:first-child, .chart { text-align: left }
tbody th, th.chart { font-weight: normal }
.chart { width: 28%; min-width: 12rem }
.chart svg { display: block; width: 100% }
.key0 { color: var(--series0) } .key1 { color: var(--series1) }
.chart rect { fill: currentColor }
</style>
<h1>WAL analysis</h1>
`

// analysisPage returns the report as one page that loads and runs nothing.
func analysisPage(r *analyze.Report) []byte {
	page := bytes.NewBufferString(pageHead)
	element(page, "p", "", describeInput(r)...)
	for _, warning := range r.Warnings {
		element(page, "p", "warning", "Warning: "+printable(warning))
	}
	page.WriteString("<h2>Recommendation</h2>\n<ul>\n")
	element(page, "li", "", r.Recommendations...)
	page.WriteString("</ul>\n")
	for _, t := range analysisTables(r) {
		element(page, "h2", "", t.title)
		writeChartedTable(page, t)
		element(page, "p", "note", t.note)
	}
	page.WriteString("</html>\n")
	return page.Bytes()
}

// element writes one element for each text. All text reaches the page this way.
func element(page *bytes.Buffer, tag, class string, texts ...string) {
	if class != "" {
		class = ` class="` + class + `"`
	}
	for _, text := range texts {
		fmt.Fprintf(page, "<%s%s>%s</%[1]s>\n", tag, class, html.EscapeString(text))
	}
}

// writeChartedTable ends each row with its bars, all on one scale.
func writeChartedTable(page *bytes.Buffer, t analysisTable) {
	const chartHeight = 18
	page.WriteString(`<div class="scroll"><table><thead><tr>`)
	element(page, "th", "", t.columns...)
	page.WriteString(`<th class="chart">`)
	for i, series := range t.legend {
		element(page, "span", fmt.Sprint("key", i), "■")
		element(page, "span", "", series)
	}
	page.WriteString("</th></tr></thead><tbody>\n")
	var longest int64
	for _, row := range t.rows {
		longest = max(longest, slices.Max(row.bars))
	}
	for _, row := range t.rows {
		page.WriteString("<tr>")
		element(page, "th", "", row.cells[0])
		element(page, "td", "", row.cells[1:]...)
		fmt.Fprintf(page, `<td class="chart"><svg height="%d" aria-hidden="true">`, chartHeight)
		height := chartHeight / len(row.bars)
		for i, bar := range row.bars {
			fmt.Fprintf(page, `<rect class="key%d" y="%d" height="%d" width="%.2f%%"/>`, i, i*height, height-1, 100*ratio(bar, longest))
		}
		page.WriteString("</svg></td></tr>\n")
	}
	page.WriteString("</tbody></table></div>\n")
}
