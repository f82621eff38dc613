package wal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/storage"
)

// This file is how a fetch learns where a receiver keeps its spool. Without that,
// a recovery would leave out the newest commits just because nobody thought of it.

const (
	spoolFolder = ".pgcinch-spool"
	// A note holds the host and the path of a spool that lies elsewhere, a line each.
	// The first release reads only this one, which a bucket's lifecycle rule expires early.
	firstNote = "pgcinch.spool"
	// noteFolder holds notes called RECEIVER-TIME. Each receiver keeps its own younger than its last segment.
	noteFolder = "pgcinch.receivers/"
	// noteLife is how long a receiver leaves the note of another that has fallen silent.
	noteLife = 30 * 24 * time.Hour
)

// ErrNeedsSpool means that a receiver cannot keep its spool inside the archive.
var ErrNeedsSpool = errors.New("has no place for the segment that is being received")

// DefaultSpool returns where a receiver keeps its spool unless it is told otherwise.
func (a *Archive) DefaultSpool() (string, error) {
	switch {
	case a.defaultSpool() == "":
		return "", fmt.Errorf("an archive that is not a local folder %w", ErrNeedsSpool)
	case a.core.Keys.Encrypts():
		return "", fmt.Errorf("an encrypted archive %w, which is not encrypted", ErrNeedsSpool)
	}
	return a.defaultSpool(), nil
}

func (a *Archive) defaultSpool() string {
	if dir := a.core.Store.Capabilities().LocalDir; dir != "" {
		return filepath.Join(dir, spoolFolder)
	}
	return ""
}

// noteOf is empty for the default spool, which needs none.
func (a *Archive) noteOf(dir string) string {
	if dir == a.defaultSpool() {
		return ""
	}
	host, _ := os.Hostname() // only for messages
	return host + "\n" + dir + "\n"
}

// NoteSpool tells later fetches where a receiver that is starting has its spool.
func (a *Archive) NoteSpool(ctx context.Context, dir string) error {
	old, err := storage.ReadSmall(ctx, a.core.Store, firstNote)
	if err == nil && old != a.noteOf(dir) || errors.Is(err, storage.ErrCold) {
		err = a.core.Store.Remove(ctx, firstNote)
	}
	if err != nil && !errors.Is(err, storage.ErrNotFound) {
		return err
	}
	return a.RenewSpoolNote(ctx, dir)
}

// RenewSpoolNote keeps the note from expiring. A receiver calls it after each segment, and now and then when there is none.
func (a *Archive) RenewSpoolNote(ctx context.Context, dir string) error {
	note := a.noteOf(dir)
	if note == "" {
		return nil
	}
	if _, err := a.core.Store.Stat(ctx, firstNote); errors.Is(err, storage.ErrNotFound) {
		if err := a.core.WriteMarker(ctx, firstNote, note); err != nil {
			return err
		}
	}
	receiver := fmt.Sprintf("%s%016x-", noteFolder, xxhash.Sum64String(note))
	renewed := fmt.Sprintf("%s%016x", receiver, time.Now().UnixNano())
	if err := a.core.WriteMarker(ctx, renewed, note); err != nil {
		return err
	}
	var outdated []string
	for object, err := range a.core.Store.List(ctx, noteFolder, "") {
		if err != nil {
			return err
		}
		info, err := object.Stat()
		if object.Name != renewed && (strings.HasPrefix(object.Name, receiver) || err == nil && time.Since(info.Stored) > noteLife) {
			outdated = append(outdated, object.Name)
		}
	}
	_ = a.core.Store.Remove(ctx, outdated...) // a writer need not have the right to delete
	return nil
}

// spoolPlace is where a spool is.
type spoolPlace struct{ host, dir string }

// notedSpools returns the spools that receivers have used.
func (a *Archive) notedSpools(ctx context.Context) (places []spoolPlace, _ error) {
	if dir := a.defaultSpool(); dir != "" {
		if _, err := os.Lstat(dir); err == nil {
			places = append(places, spoolPlace{dir: dir})
		}
	}
	newest := map[string]string{} // by receiver
	for object, err := range a.core.Store.List(ctx, noteFolder, "") {
		if err != nil {
			return nil, err
		}
		receiver, _, _ := strings.Cut(object.Name, "-")
		newest[receiver] = max(newest[receiver], object.Name)
	}
	for _, name := range append(slices.Sorted(maps.Values(newest)), firstNote) {
		note, err := storage.ReadSmall(ctx, a.core.Store, name)
		switch gone := errors.Is(err, storage.ErrNotFound); {
		case name == firstNote && (gone || errors.Is(err, storage.ErrCold) && len(newest) > 0):
			continue
		case gone: // it has just been renewed
			return nil, errMoved
		case err != nil:
			return nil, err
		}
		host, dir, _ := strings.Cut(strings.TrimSuffix(note, "\n"), "\n")
		if place := (spoolPlace{host, dir}); !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	return places, nil
}
