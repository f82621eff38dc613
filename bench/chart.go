package main

import (
	"fmt"
	"html"
	"math"
	"os"
	"strings"
)

// The plot's edges within the picture, and the values at them. Speed is on a logarithmic scale.
const (
	left, right, top, bottom = 60.0, 700.0, 20.0, 300.0
	slowest, fastest         = 1.0 / 256, 4.0
	highestGain              = 5.0
)

func speedX(speed float64) float64 {
	return left + (right-left)*math.Log(speed/slowest)/math.Log(fastest/slowest)
}

func gainY(gain float64) float64 { return bottom - (bottom-top)*gain/highestGain }

// writeChart draws size against speed.
func writeChart(path string, summaries []summary) error {
	if len(summaries) == 0 {
		return fmt.Errorf("a chart needs the workloads %s", strings.Join(realWorkloads, ", "))
	}
	var svg strings.Builder
	line := func(x1, y1, x2, y2 float64) {
		fmt.Fprintf(&svg, "<path d='M%.0f %.0fL%.0f %.0f' stroke='#e2e2e2'/>\n", x1, y1, x2, y2)
	}
	text := func(x, y float64, anchor, colour, words string) {
		fmt.Fprintf(&svg, "<text x='%.0f' y='%.0f' text-anchor='%s' fill='%s'>%s</text>\n", x, y, anchor, colour, html.EscapeString(words))
	}
	const grey, blue = "#555", "#0b5cad"
	svg.WriteString("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 740 350' width='740' font-family='sans-serif' font-size='13'>\n" +
		"<title>Size against speed on the WAL of real data</title>\n<rect width='740' height='350' fill='white'/>\n" +
		"<text transform='translate(20 160) rotate(-90)' text-anchor='middle' fill='" + grey + "'>Times smaller than zstd -3</text>\n")
	text((left+right)/2, bottom+40, "middle", grey, "Compression speed per core, relative to zstd -3")
	for gain := 0.0; gain <= highestGain; gain++ {
		line(left, gainY(gain), right, gainY(gain))
		text(left-8, gainY(gain)+4, "end", grey, fmt.Sprint(gain))
	}
	for speed := slowest; speed <= fastest; speed *= 4 {
		line(speedX(speed), top, speedX(speed), bottom)
		label := fmt.Sprint(speed)
		if speed < 1 {
			label = fmt.Sprint("1/", 1/speed)
		}
		text(speedX(speed), bottom+18, "middle", grey, label)
	}
	for _, s := range summaries {
		if strings.Contains(s.program, "--threads") {
			continue // it has the same size, at nearly the same speed
		}
		x, y, colour, lift := speedX(1/s.compressCPU), gainY(s.gain), grey, 10.0
		if strings.HasPrefix(s.program, "pgcinch") {
			colour = blue
		}
		if strings.HasSuffix(s.program, "fast") || strings.HasSuffix(s.program, "-19") {
			lift = -19 // a neighbour stands above it
		}
		fmt.Fprintf(&svg, "<circle cx='%.0f' cy='%.0f' r='5' fill='%s'/>\n", x, y, colour)
		text(x, y-lift, "middle", colour, strings.Replace(s.program, "--level ", "", 1))
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}
