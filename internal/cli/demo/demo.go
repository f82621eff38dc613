// Package demo archives and restores a bundled WAL segment, and backs up the pages that it holds.
// It compresses both with general codecs for comparison.
package demo

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// The folder holds one segment, which scripts/make-demo-sample makes.
//
//go:embed sample/*.zst
var sampleFS embed.FS

// Report is the outcome of a demo in which every round trip was exact.
type Report struct {
	Segment       string   `json:"segment"`
	Major         int      `json:"postgresql_major"`
	OriginalBytes int64    `json:"original_bytes"`
	PushSeconds   float64  `json:"push_seconds"`
	FetchSeconds  float64  `json:"fetch_seconds"`
	Codecs        []Result `json:"codecs"`
	Backups       []Backup `json:"backups"`
}

// Sample returns the bundled segment and its name.
func Sample() (name string, segment []byte, err error) {
	entries, err := sampleFS.ReadDir("sample")
	if err != nil {
		return "", nil, err
	}
	stored, err := sampleFS.Open("sample/" + entries[0].Name())
	if err != nil {
		return "", nil, err
	}
	defer stored.Close()
	var out bytes.Buffer
	err = stream.Decompress(&out, stored)
	return strings.TrimSuffix(entries[0].Name(), ".zst"), out.Bytes(), err
}

// Run runs the demo in a temporary folder, which it removes.
func Run(ctx context.Context, disk *durable.Disk, log *slog.Logger) (*Report, error) {
	name, segment, err := Sample()
	if err != nil {
		return nil, fmt.Errorf("bundled sample: %w", err)
	}
	header, _ := xlog.ParsePageHeader(segment) // push refuses a segment without one
	report := &Report{Segment: name, Major: header.Magic.Major(), OriginalBytes: int64(len(segment))}
	if err := report.archiveAndRestore(ctx, segment, disk, log); err != nil {
		return nil, err
	}
	for _, c := range contenders() {
		result, err := c.measure(segment)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		report.Codecs = append(report.Codecs, result)
	}
	return report, nil
}

func (r *Report) archiveAndRestore(ctx context.Context, segment []byte, disk *durable.Disk, log *slog.Logger) error {
	dir, err := os.MkdirTemp("", "pgcinch-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	original, restored, folder := filepath.Join(dir, r.Segment), filepath.Join(dir, "restored"), filepath.Join(dir, "archive")
	if err := errors.Join(os.WriteFile(original, segment, 0o600), os.Mkdir(folder, 0o700)); err != nil {
		return err
	}
	store, err := location.Open(ctx, folder, location.Options{Disk: disk})
	if err != nil {
		return err
	}
	defer store.Close()
	a := wal.New(archive.New(store, archive.Config{Log: log}), wal.Config{Disk: disk})
	if r.PushSeconds, err = timed(func() error { return a.Push(ctx, original) }); err != nil {
		return err
	}
	if r.FetchSeconds, err = timed(func() error { return a.Fetch(ctx, r.Segment, restored, wal.FetchOptions{}) }); err != nil {
		return err
	}
	got, err := os.ReadFile(restored)
	if err != nil || !bytes.Equal(got, segment) {
		return cmp.Or(err, stream.ErrDiffers)
	}
	return r.backUpTwice(ctx, segment, backup.New(a.Core()))
}

func timed(work func() error) (seconds float64, err error) {
	start := time.Now()
	err = work()
	return time.Since(start).Seconds(), err
}
