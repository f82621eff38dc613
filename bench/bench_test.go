package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func newTrial(t *testing.T, size int) trial {
	t.Helper()
	if _, err := exec.LookPath("time"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("GNU time is not installed")
	}
	dir := t.TempDir()
	tr := trial{segment: filepath.Join(dir, "segment"), original: bytes.Repeat([]byte{'x'}, size), scratch: dir}
	if err := os.WriteFile(tr.segment, tr.original, 0o600); err != nil {
		t.Fatal(err)
	}
	return tr
}

func TestPeakMemoryIsTheChildsOwn(t *testing.T) {
	const size = 64 << 20 // which this process holds, and cat does not
	outcomes, err := newTrial(t, size).measure([]program{{name: "cat", compress: []string{"cat"}, decompress: []string{"cat"}}}, 1)
	if err != nil {
		t.Fatal(err)
	}
	if o := outcomes[0]; o.storedBytes != size || o.compress.peakBytes == 0 || o.compress.peakBytes > size/4 {
		t.Errorf("got %+v", o)
	}
}

func TestALossyProgramFailsTheRun(t *testing.T) {
	lossy := program{name: "head", compress: []string{"head", "-c", "99"}, decompress: []string{"cat"}}
	if _, err := newTrial(t, 100).measure([]program{lossy}, 1); err == nil || !strings.Contains(err.Error(), "same bytes") {
		t.Errorf("got %v", err)
	}
}

func TestSummaryIsTheGeometricMeanOfTheNamedWorkloads(t *testing.T) {
	result := func(name string, gain int64) workloadResult {
		once, twice := cost{time.Second, time.Second, 1e6}, cost{2 * time.Second, time.Second, gain * 1e6}
		return workloadResult{name: name, outcomes: []outcome{{baseline, gain, once, once}, {"ours", 1, twice, once}}}
	}
	results := []workloadResult{result("narrow-update", 2000), result("pgbench-tpcb", 1), result("orders", 3), result("documents", 9)}

	var out strings.Builder
	printSummary(&out, syntheticWorkloads, summarize(results[:3], syntheticWorkloads))
	if out.Len() > 0 {
		t.Errorf("a summary of too few workloads:\n%s", &out)
	}
	printSummary(&out, syntheticWorkloads, summarize(results, syntheticWorkloads))
	if want := "| ours | 3.00 | 2.00× | 1.00× | 9 | 1.00× | 1.00× | 1 |"; !strings.Contains(out.String(), want) {
		t.Errorf("want %s in\n%s", want, &out)
	}
}
