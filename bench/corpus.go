package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// corpus is a folder with one folder of segments per workload.
type corpus struct {
	existing       string // if empty, the other fields say how to make it
	major          int
	walCompression string
}

func (c corpus) dir() string {
	if c.existing != "" {
		return c.existing
	}
	return filepath.Join("corpus", fmt.Sprintf("%d-%s", c.major, c.walCompression))
}

func (c corpus) String() string {
	if c.existing != "" {
		return "an existing corpus"
	}
	return fmt.Sprintf("PostgreSQL %d, wal_compression = %s", c.major, c.walCompression)
}

// prepare returns the chosen workloads, and records those that an earlier run has not.
func (c corpus) prepare(choice string) (names []string, err error) {
	names = strings.Split(choice, ",")
	if choice == "all" {
		if names, err = c.all(); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		if _, err = c.segments(name, 0); err != nil && c.existing == "" {
			err = c.record(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return names, nil
}

func (c corpus) all() ([]string, error) {
	var names []string
	patterns := []string{"workloads/*.sh", "workloads/real/*.sh"}
	if c.existing != "" {
		patterns = []string{filepath.Join(c.existing, "*")}
	}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			names = append(names, strings.TrimSuffix(filepath.Base(path), ".sh"))
		}
	}
	return names, nil
}

func (c corpus) record(workload string) error {
	find := exec.Command("../scripts/pgbin", strconv.Itoa(c.major))
	find.Stderr = os.Stderr
	bin, err := find.Output()
	if err != nil {
		return fmt.Errorf("finding PostgreSQL %d: %w", c.major, err)
	}
	fmt.Fprintf(os.Stderr, "Recording %s into %s\n", workload, c.dir())
	cmd := exec.Command("./make-corpus", c.dir(), workload)
	cmd.Env = append(os.Environ(), "PGBIN="+strings.TrimSpace(string(bin)), "WAL_COMPRESSION="+c.walCompression)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("recording %s: %w", workload, err)
	}
	return nil
}

// segments returns the paths of a workload's first limit segments, or of all for 0.
func (c corpus) segments(workload string, limit int) ([]string, error) {
	dir := filepath.Join(c.dir(), workload)
	paths, err := filepath.Glob(filepath.Join(dir, strings.Repeat("[0-9A-F]", 24)))
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s holds no WAL segments", dir)
	}
	if limit > 0 {
		paths = paths[:min(limit, len(paths))]
	}
	return paths, err
}
