package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"time"
)

// trial is one run of one contender.
type trial func() (result, error)

func byElapsed(a, b result) int { return cmp.Compare(a.elapsed, b.elapsed) }

func byCPU(a, b result) int { return cmp.Compare(a.cpu, b.cpu) }

// medians lets the trials take turns, so that a busy spell of the machine falls on all of them.
func (b *bench) medians(order func(a, b result) int, trials ...trial) ([]result, error) {
	runs := make([][]result, len(trials))
	for range b.repeats {
		for i, run := range trials {
			r, err := run()
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], r)
		}
	}
	middle := make([]result, len(trials))
	for i, results := range runs {
		slices.SortFunc(results, order)
		middle[i] = results[len(results)/2]
	}
	return middle, nil
}

func (b *bench) command(level string) []string {
	if level == "none" {
		return []string{b.pgcinch, "gpfdist"}
	}
	return []string{b.pgcinch, "gpfdist", "--compress-level", level}
}

func (b *bench) peerCommand(level string) []string {
	if level == "none" {
		return []string{b.peer}
	}
	return []string{b.peer, "--compress"}
}

// against starts a server for each run.
func (s scan) against(command []string) trial {
	return func() (result, error) {
		server, err := startServer(command, s.table)
		if err != nil {
			return result{}, err
		}
		r, err := s.from(server.addr)
		r.cpu = server.stop()
		return r, err
	}
}

func (s scan) bareCopy() (result, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return result{}, err
	}
	served := make(chan error, 1)
	go func() { served <- serveBare(listener, s.table) }()
	r, err := s.from(listener.Addr().String())
	return r, errors.Join(err, listener.Close(), <-served)
}

func (s scan) zstdProgram() (result, error) {
	started := time.Now()
	err := exec.Command("zstd", "-3", "--single-thread", "-c", s.table.path).Run()
	return result{elapsed: time.Since(started), bytes: s.table.bytes}, err
}

func (b *bench) speed() error {
	text, csv := scan{table: b.text, clients: 1}, scan{table: b.csv, clients: 1}
	zstd, remote := scan{table: b.csv, clients: 4}, scan{table: b.csv, clients: 4, skipDecoding: true}
	fmt.Println("| Load | pgcinch, MB/s | Beside | MB/s | Ratio |\n|---|--:|---|--:|--:|")
	for _, c := range []struct {
		name, level  string
		scan         scan
		baselineName string
		baseline     trial
	}{
		{"TEXT, 1 client", "none", text, "bare copy", text.bareCopy},
		{"CSV, 1 client", "none", csv, "bare copy", csv.bareCopy},
		{"CSV, level 3, 4 clients", "3", zstd, "`zstd -3`", zstd.zstdProgram},
		{"CSV, level 3, 4 clients that do not decode", "3", remote, "`zstd -3`", zstd.zstdProgram},
	} {
		names, trials := []string{c.baselineName}, []trial{c.scan.against(b.command(c.level)), c.baseline}
		if b.peer != "" {
			names, trials = append(names, "peer"), append(trials, c.scan.against(b.peerCommand(c.level)))
		}
		results, err := b.medians(byElapsed, trials...)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		for i, other := range results[1:] {
			fmt.Printf("| %s | %.0f | %s | %.0f | %.2f |\n", c.name, results[0].speed(), names[i], other.speed(), results[0].speed()/other.speed())
		}
	}
	fmt.Println()
	return nil
}

// cpu compares what the servers spend, which a busy machine changes less than their speed.
func (b *bench) cpu() error {
	fmt.Println("| Load | Server | Ratio | CPU, s/GB | Of pgcinch's |\n|---|---|--:|--:|--:|")
	for _, c := range []struct {
		name, level string
		table       table
	}{{"TEXT", "none", b.text}, {"CSV", "none", b.csv}, {"TEXT, `--compress`", "3", b.text}, {"CSV, `--compress`", "3", b.csv}} {
		s := scan{table: c.table, clients: 3}
		trials := []trial{s.against(b.command(c.level))}
		if b.peer != "" {
			trials = append(trials, s.against(b.peerCommand(c.level)))
		}
		results, err := b.medians(byCPU, trials...)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		for i, r := range results {
			fmt.Printf("| %s | %s | %.2f | %.2f | %.2f |\n", c.name, []string{"pgcinch", "peer"}[i], r.ratio(), r.cpuPerGB(), r.cpuPerGB()/results[0].cpuPerGB())
		}
	}
	fmt.Println()
	return nil
}

// memory makes the clients pause, so that the server holds a block for each at once.
func (b *bench) memory() error {
	s := scan{table: b.csv, clients: 500, megabits: 8000, pause: 2 * time.Second}
	fmt.Printf("| Level | Peak memory with %d connections, MB |\n|---|--:|\n", s.clients)
	for _, level := range []string{"none", "3", "auto"} {
		server, err := startServer(b.command(level), s.table)
		if err != nil {
			return err
		}
		_, scanErr := s.from(server.addr)
		peak, err := server.peakMemory()
		server.stop()
		if err := errors.Join(scanErr, err); err != nil {
			return err
		}
		fmt.Printf("| %s | %.0f |\n", level, float64(peak)/1e6)
	}
	fmt.Println()
	return nil
}

func (b *bench) levelTables() error {
	for _, megabits := range b.links {
		name := "Loopback"
		if megabits > 0 {
			name = fmt.Sprint(megabits, " Mbit/s")
		}
		fmt.Printf("%s\n\n| Clients | Level | Ratio | MB/s | Of the best | CPU, s/GB | p50, ms | p90 | p99 |\n|--:|---|--:|--:|--:|--:|--:|--:|--:|\n", name)
		for _, clients := range b.clients {
			if err := b.levelRows(scan{table: b.csv, clients: clients, megabits: megabits}); err != nil {
				return fmt.Errorf("%s, %d clients: %w", name, clients, err)
			}
		}
		fmt.Println()
	}
	return nil
}

func (b *bench) levelRows(s scan) error {
	var trials []trial
	for _, level := range b.levels {
		trials = append(trials, s.against(b.command(level)))
	}
	results, err := b.medians(byElapsed, trials...)
	if err != nil {
		return err
	}
	best := slices.MinFunc(results, byElapsed)
	for i, r := range results {
		fmt.Printf("| %d | %s | %.2f | %.1f | %.0f%% | %.2f | %.2f | %.2f | %.2f |\n", s.clients, b.levels[i], r.ratio(),
			r.speed(), 100*r.speed()/best.speed(), r.cpuPerGB(), r.wait(50), r.wait(90), r.wait(99))
	}
	return nil
}
