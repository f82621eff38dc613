package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestBenchmarkRunsAndCountsRows(t *testing.T) {
	dir := t.TempDir()
	b := &bench{pgcinch: filepath.Join(dir, "pgcinch"), peer: filepath.Join(dir, "gpfdist"),
		levels: []string{"none", "auto"}, links: []int{0, 1000}, clients: []int{4}, repeats: 1}
	if out, err := exec.Command("go", "build", "-o", b.pgcinch, "github.com/pgcinch/pgcinch/cmd/pgcinch").CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	if err := os.Symlink(b.pgcinch, b.peer); err != nil {
		t.Fatal(err)
	}
	if err := b.run([]string{"speed", "cpu", "levels"}, dir, 2e6); err != nil {
		t.Fatal(err)
	}
	b.csv.rows++
	if err := b.levelTables(); err == nil || !strings.Contains(err.Error(), "the file has") {
		t.Errorf("a missing row gave %v", err)
	}
}
