package backup

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	week        = flag.Int("week", 7, "how many days the week has")
	copies      = flag.Int("copies", 1, "how many times as large the week's database is")
	skewed      = flag.Bool("skewed", false, "send four fifths of the week's updates to a fifth of the rows")
	busy        = flag.Int("busy", 0, "in place of the week's data and updates, pgbench at scale 5 with so many transactions between checkpoints")
	compression = flag.String("wal-compression", "off", "the server's setting during the week")
	chart       = flag.String("chart", "", "draw the week's sizes in this SVG file")
)

const segmentSize = 16 << 20

// stored is what one tool keeps of the week, in bytes.
type stored struct {
	name         string
	backups, wal float64
}

func (s stored) all() float64 { return s.backups + s.wal }

// BenchmarkWeek gives both tools the same server's backups and WAL, then packs ours and recovers through it:
//
//	go -C bench test ./backup -bench Week -benchtime 1x -timeout 2h -major 18
//
// Its variants are -copies 10, -copies 10 -skewed, and -busy 20000. It needs a pgBackRest that knows the major.
func BenchmarkWeek(b *testing.B) {
	pgtest.Need(b, "zstd", "taskset")
	r := newRig(b, "")
	first := r.liveTheWeek()
	var zstd, plain float64
	for line := range strings.Lines(string(pgtest.ReadFile(b, r.dir+"/zstd-sizes"))) {
		size, err := strconv.ParseFloat(strings.TrimSpace(line), 64)
		pgtest.Must(b, err)
		zstd, plain = zstd+size, plain+segmentSize
	}
	ours := func(name string) stored {
		backups := bytesUnder(b, r.archive+"/backups")
		return stored{name, backups, bytesUnder(b, r.archive) - backups}
	}
	peer, singly := stored{"pgBackRest", bytesUnder(b, r.dir+"/repo/backup"), bytesUnder(b, r.dir+"/repo/archive")}, ours("pgcinch")
	singles := pgtest.TempDir(b)
	pgtest.Must(b, pgtest.Command("cp", "-a", r.archive+"/.", singles).Run())

	packing := r.run(slices.Concat([]string{"taskset", "-c", "0,1"}, r.pgcinch("wal", "pack", "--older-than=0s", "--json"))...)
	packed, times := ours("pgcinch, packed"), results{}
	middle := r.middleOfFirstPack(packing.output)
	for range *rounds {
		times.add("singles", r.recoverFrom(singles, first))
		times.add("packs", r.recoverFrom(r.archive, first))
		times.add("fetch", r.run(r.pgcinch("wal", "fetch", middle, pgtest.TempDir(b)+"/segment")...))
	}
	median := func(name string) float64 { return slices.Sorted(slices.Values(times[name]))[*rounds/2] }

	// A benchmark's log is cut after ten lines.
	fmt.Printf("\n| MB | Backups | WAL | All |\n|---|--:|--:|--:|\n")
	for _, s := range []stored{peer, singly, packed} {
		fmt.Printf("| %s | %.1f | %.1f | %.1f |\n", s.name, s.backups/1e6, s.wal/1e6, s.all()/1e6)
	}
	fmt.Printf(`
| %.0f MB of WAL | |
|---|---|
| WAL | %.1f times smaller than zstd -3, and %.1f unpacked |
| The whole archive | %.1f times smaller than pgBackRest's |
| A recovery through packs | %.2f times as long as through single segments: %.1f s and %.1f s |
| The first fetch from the middle of a pack | %.1f s |
| Packing, verification included | %.0f MB of WAL a second on two cores |
| Memory | %.0f MB to pack, %.0f MB to fetch |

`, plain/1e6, zstd/packed.wal, zstd/singly.wal, peer.all()/packed.all(), median("packs-s")/median("singles-s"), median("packs-s"), median("singles-s"),
		median("fetch-s"), plain/1e6/packing.seconds, packing.peakMB, median("fetch-MB"))
	times.report(b)
	if *chart != "" {
		pgtest.Must(b, os.WriteFile(*chart, []byte(drawWeek(peer, singly, packed)), 0o644))
	}
}

// liveTheWeek stops the server at its end, and returns the id of our first backup.
func (r *rig) liveTheWeek() (first string) {
	apt := workload{name: "apt"}
	if *skewed {
		r.b.Setenv("SKEW", "7")
	}
	r.Configure("autovacuum = off", "checkpoint_timeout = 1h", "wal_compression = "+*compression)
	r.Restart()
	if *busy > 0 {
		r.load(workload{scale: 5})
	} else if r.load(apt); *copies > 1 {
		r.script(apt, fmt.Sprint("multiply ", *copies))
		r.SQL("VACUUM ANALYZE")
	}
	r.archiveWith(slices.Concat(r.pgcinch("wal", "push", "%p", "&&"), r.peer("archive-push", "%p", "&&"),
		[]string{"{ test $(wc -c <%p) != " + fmt.Sprint(segmentSize), "|| zstd -3 -c %p | wc -c >>" + r.dir + "/zstd-sizes; }"})...)
	for day := range *week + 1 {
		for i := 0; day > 0 && i < 6; i++ {
			if *busy > 0 {
				r.Run("pgbench", "--no-vacuum", "--protocol=prepared", "--client=4", fmt.Sprint("--transactions=", *busy/4))
			} else {
				r.script(apt, "churn 0.005")
			}
			r.SQL("CHECKPOINT")
		}
		r.SQL("VACUUM")
		r.awaitArchiver()
		out := r.run(r.pgcinch("backup", "--fast", "--json", "-d", r.ConnInfo(), "-D", r.DataDir)...).output
		kind := "incr"
		if day == 0 {
			var backup struct{ ID string }
			pgtest.Must(r.b, json.Unmarshal(out, &backup))
			first, kind = backup.ID, "full"
		}
		r.run(r.peer("backup", "--type="+kind)...)
	}
	r.awaitArchiver()
	r.Crash() // a shutdown would log a checkpoint
	return first
}

func (r *rig) middleOfFirstPack(report []byte) string {
	var packed struct {
		Packs []struct {
			First    string
			Segments int
		}
	}
	if pgtest.Must(r.b, json.Unmarshal(report, &packed)); len(packed.Packs) == 0 {
		r.b.Fatal("no pack was smaller than its segments")
	}
	name, err := walfile.Parse(packed.Packs[0].First)
	pgtest.Must(r.b, err)
	for range packed.Packs[0].Segments / 2 {
		name = name.Next(segmentSize)
	}
	return name.Text
}

// recoverFrom times a server from its start on a restored backup until it has replayed all of an archive.
func (r *rig) recoverFrom(archive, backup string) cost {
	s := r.Blank()
	defer os.RemoveAll(s.DataDir)
	r.run(r.dir+"/pgcinch", "restore", "--archive="+archive, "--backup="+backup, "-D", s.DataDir)
	began := time.Now()
	s.Launch()
	defer s.Crash()
	for !strings.Contains(s.Log(), "ready to accept connections") {
		if time.Sleep(20 * time.Millisecond); !s.Running() {
			r.b.Fatal("the recovery has failed")
		}
	}
	return cost{seconds: time.Since(began).Seconds()}
}

// drawWeek has a bar for each, of which the first is the longest.
func drawWeek(all ...stored) string {
	const left, width, top, step, height = 130.0, 520.0, 44, 44, 28
	const grey, blue, paleBlue = "#555", "#0b5cad", "#8db8e2"
	var svg strings.Builder
	text := func(x float64, y int, anchor, words string) {
		fmt.Fprintf(&svg, "<text x='%.0f' y='%d' text-anchor='%s' fill='%s'>%s</text>\n", x, y, anchor, grey, words)
	}
	bar := func(x float64, y int, width float64, height int, colour string) {
		fmt.Fprintf(&svg, "<rect x='%.1f' y='%d' width='%.1f' height='%d' fill='%s'/>\n", x, y, width, height, colour)
	}
	fmt.Fprintf(&svg, "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 740 %[1]d' width='740' font-family='sans-serif' font-size='13'>\n"+
		"<title>The room that a week of backups and WAL takes</title>\n<rect width='740' height='%[1]d' fill='white'/>\n", top+step*len(all))
	bar(left, 14, 12, 12, blue)
	text(left+18, 25, "start", "Backups")
	bar(left+90, 14, 12, 12, paleBlue)
	text(left+108, 25, "start", "WAL")
	for i, s := range all {
		y, scale := top+step*i, width/all[0].all()
		text(left-10, y+19, "end", s.name)
		bar(left, y, s.backups*scale, height, blue)
		bar(left+s.backups*scale, y, s.wal*scale, height, paleBlue)
		text(left+s.all()*scale+8, y+19, "start", fmt.Sprintf("%.0f MB", s.all()/1e6))
	}
	return svg.String() + "</svg>\n"
}
