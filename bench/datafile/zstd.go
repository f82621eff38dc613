package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// measureZstd runs the zstd program on the files, on one thread, without checksums and with its output discarded.
func measureZstd(files [][]byte) (r result, err error) {
	dir, err := os.MkdirTemp("", "pgcinch-datafile")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(dir)
	var names, compressed []string
	for i, file := range files {
		name := filepath.Join(dir, fmt.Sprint(i))
		if err := os.WriteFile(name, file, 0o600); err != nil {
			return r, err
		}
		names, compressed, r.original = append(names, name), append(compressed, name+".zst"), r.original+len(file)
	}
	encode := append([]string{"-q", "-3", "--single-thread", "--no-check"}, names...)
	if err := exec.Command("zstd", encode...).Run(); err != nil {
		return r, fmt.Errorf("zstd: %w", err)
	}
	for _, name := range compressed {
		info, err := os.Stat(name)
		if err != nil {
			return r, err
		}
		r.size += int(info.Size())
	}
	if r.encode, err = userTime(append(encode, "-c")); err != nil {
		return r, err
	}
	r.decode, err = userTime(append(compressed, "-q", "-t"))
	return r, err
}

// userTime returns the median of several runs. It leaves out the kernel's time, which goes to reading the files.
func userTime(args []string) (time.Duration, error) {
	var times []time.Duration
	for range *runs {
		cmd := exec.Command("zstd", args...)
		if err := cmd.Run(); err != nil {
			return 0, fmt.Errorf("zstd: %w", err)
		}
		times = append(times, cmd.ProcessState.UserTime())
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
