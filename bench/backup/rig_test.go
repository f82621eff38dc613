// Package backup measures `pgcinch backup` and `restore` beside pgBackRest and zstd.
// It has only benchmarks, each of which is one whole experiment:
//
//	go -C bench test ./backup -bench . -benchtime 1x -timeout 60m
package backup

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

var (
	program = flag.String("pgcinch", "../../bin/pgcinch", "the program to measure")
	peer    = flag.String("pgbackrest", "pgbackrest", "the program to measure it beside")
	major   = flag.Int("major", 15, "the version of PostgreSQL; Debian 12's pgBackRest knows none after 15")
	scale   = flag.Int("scale", 65, "pgbench's scale for the timed runs; 65 makes about 1 GB")
	rounds  = flag.Int("rounds", 5, "how often each contender runs; the median counts")
)

// rig is a server that archives to both tools.
type rig struct {
	*pgtest.Server
	b       *testing.B
	dir     string
	archive string
}

func newRig(b *testing.B, archive string) *rig {
	pgtest.Need(b, "time", *peer)
	r := &rig{pgtest.Init(b, pgtest.Options{Major: *major, InitdbArgs: []string{"--data-checksums"}}), b, pgtest.TempDir(b), archive}
	pgtest.Must(b, os.WriteFile(r.dir+"/pgcinch", pgtest.ReadFile(b, *program), 0o755))
	if archive == "" {
		r.archive = pgtest.TempDir(b)
	}
	var socket string
	_, err := fmt.Sscanf(r.ConnInfo(), "host=%s", &socket)
	pgtest.Must(b, err)
	config := fmt.Sprintf("[global]\nrepo1-path=%[1]s/repo\nlock-path=%[1]s/lock\nspool-path=%[1]s/spool\nlog-level-file=off\ncompress-type=zst\nrepo1-bundle=y\nstart-fast=y\n"+
		"repo1-retention-full=9999\nprocess-max=%d\n", r.dir, runtime.NumCPU())
	if pgtest.Command(*peer, "help", "backup", "repo-block").Run() == nil {
		config += "repo1-block=y\n"
	}
	pgtest.WriteFile(b, r.dir+"/pgbackrest.conf", fmt.Appendf(nil, "%s[main]\npg1-path=%s\npg1-socket-path=%s\npg1-user=postgres\n", config, r.DataDir, socket))
	r.Configure("max_wal_size = 20GB", "archive_mode = on", "archive_command = 'true'")
	r.Start()
	r.run(r.peer("stanza-create")...)
	return r
}

// archiveWith lets the server archive with one tool, once the WAL so far is out of the way.
func (r *rig) archiveWith(command ...string) {
	r.SQL("SELECT pg_switch_wal()")
	r.awaitArchiver()
	r.SQL("ALTER SYSTEM SET archive_command = '"+strings.Join(command, " ")+"'", "SELECT pg_reload_conf()", "CHECKPOINT")
}

func (r *rig) awaitArchiver() {
	r.WaitUntil("SELECT NOT EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready')")
}

func (r *rig) pgcinch(args ...string) []string {
	return slices.Concat([]string{r.dir + "/pgcinch", "--archive=" + r.archive}, args)
}

func (r *rig) peer(args ...string) []string {
	return slices.Concat([]string{*peer, "--config=" + r.dir + "/pgbackrest.conf", "--stanza=main"}, args)
}

// cost is what one command took, and what it printed.
type cost struct {
	seconds, peakMB float64
	output          []byte
}

func (r *rig) run(command ...string) (c cost) {
	r.b.Helper()
	syscall.Sync() // or it would wait for what the last one wrote
	cmd, began := pgtest.Command("time", slices.Concat([]string{"--format=%M", "--output=" + r.dir + "/peak"}, command)...), time.Now()
	var out, complaints bytes.Buffer
	if cmd.Stdout, cmd.Stderr = &out, &complaints; cmd.Run() != nil {
		r.b.Fatalf("%q: %v\n%s%s", command, cmd.ProcessState, &out, &complaints)
	}
	c.seconds, c.output = time.Since(began).Seconds(), out.Bytes()
	_, err := fmt.Sscan(string(pgtest.ReadFile(r.b, r.dir+"/peak")), &c.peakMB)
	pgtest.Must(r.b, err)
	c.peakMB *= 1024 / 1e6
	return c
}

// backup and peerBackup have the WAL archived by the tool that runs.
func (r *rig) backup(flags ...string) cost {
	r.archiveWith(r.pgcinch("wal", "push", "%p")...)
	return r.run(r.pgcinch(append([]string{"backup", "--fast", "-d", r.ConnInfo()}, flags...)...)...)
}

func (r *rig) peerBackup(kind string) cost {
	r.archiveWith(r.peer("archive-push", "%p")...)
	return r.run(r.peer("backup", "--type="+kind)...)
}

// forget removes a tool's WAL and backups.
func (r *rig) forget(dir string) {
	r.archiveWith("true")
	pgtest.Must(r.b, pgtest.Command("find", dir, "-mindepth", "1", "-delete").Run())
}

func (r *rig) restoreWith(command func(dir string) []string) cost {
	dir := r.dir + "/restored"
	defer os.RemoveAll(dir)
	return r.run(command(dir)...)
}

func (r *rig) restore() cost {
	return r.restoreWith(func(dir string) []string { return r.pgcinch("restore", "-D", dir) })
}

func (r *rig) peerRestore() cost {
	return r.restoreWith(func(dir string) []string { return r.peer("restore", "--pg1-path="+dir) })
}

// workload is pgbench at a scale, or one of ../workloads/real.
type workload struct {
	name  string
	scale int
}

func (r *rig) load(w workload) {
	if w.scale > 0 {
		r.Run("pgbench", "--initialize", fmt.Sprint("--scale=", w.scale))
	} else {
		r.script(w, "load")
	}
	r.SQL("VACUUM ANALYZE", "CHECKPOINT")
}

// churn changes a share of the rows. Its WAL is not archived.
func (r *rig) churn(w workload, share float64) {
	r.archiveWith("true")
	if w.scale > 0 {
		r.SQL(fmt.Sprintf("UPDATE pgbench_accounts SET abalance = abalance + (random() * 10000)::int - 5000 WHERE random() < %g", share))
	} else {
		r.script(w, fmt.Sprint("churn ", share))
	}
	r.SQL("CHECKPOINT")
}

func (r *rig) script(w workload, call string) {
	cmd := r.Command("psql")
	cmd.Path, cmd.Args = "/bin/bash", []string{"bash", "-ec", `sql() { "$0" -X -q -At -v ON_ERROR_STOP=1 "$@"; }; tmp=$1; source "$2"; ` + call, cmd.Path, r.b.TempDir(), "../workloads/real/" + w.name + ".sh"}
	cmd.Dir, cmd.SysProcAttr = "", nil // as ourselves, who can read the checkout
	if out, err := cmd.CombinedOutput(); err != nil {
		r.b.Fatalf("%s: %v\n%s", w.name, err, out)
	}
}

// bytesUnder leaves out links, and what is missing.
func bytesUnder(b *testing.B, dir string) (total float64) {
	if _, err := os.Stat(dir); err != nil {
		return 0
	}
	for _, name := range pgtest.Files(b, dir) {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			total += float64(info.Size())
		}
	}
	return total
}

// results has each measure's values, by its name.
type results map[string][]float64

func (r results) add(name string, c cost) {
	r[name+"-s"] = append(r[name+"-s"], math.Round(100*c.seconds)/100)
	if c.peakMB > 0 && !strings.HasPrefix(name, "peer") { // which has several processes
		r[name+"-MB"] = append(r[name+"-MB"], math.Round(c.peakMB))
	}
}

func (r results) report(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		b.ReportMetric(slices.Sorted(slices.Values(r[name]))[len(r[name])/2], name)
	}
	b.Log(r)
}
