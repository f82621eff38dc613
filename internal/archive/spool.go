package archive

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/store"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

const (
	// NoSpool is the Config.Spool that makes Fetch serve the archive alone.
	NoSpool = "none"

	spoolFolder = ".pgcinch-spool"
	// spoolNote holds the host and the path of a spool that lies elsewhere, a line each.
	spoolNote = "pgcinch.spool"
)

// DefaultSpool returns where a receiver keeps its spool unless it is told otherwise.
func (a *Archive) DefaultSpool() (string, error) {
	switch {
	case a.store.Remote():
		return "", errors.New("an S3 archive needs --spool, a local folder for the segment that is being received")
	case a.config.Keys.Encrypts():
		return "", errors.New("an encrypted archive needs --spool, a folder outside it: the segment that is being received is not encrypted")
	}
	return a.store.Path(spoolFolder), nil
}

// NoteSpool tells later fetches where the spool is, so that a recovery does not
// leave out the newest commits just because nobody thought of --spool.
func (a *Archive) NoteSpool(dir string) error {
	var note string
	if dir != a.store.Path(spoolFolder) {
		host, _ := os.Hostname() // only for messages
		note = host + "\n" + dir + "\n"
	}
	switch old, err := store.ReadSmall(a.store, spoolNote); {
	case err != nil && !errors.Is(err, store.ErrAbsent):
		return err
	case old == note:
		return nil
	case err == nil:
		if err := a.store.Remove(spoolNote); err != nil || note == "" {
			return err
		}
	}
	return a.writeMarker(spoolNote, note)
}

// findSpool returns the spool that a fetch into walDir is to use, if any.
func (a *Archive) findSpool(walDir string) (string, error) {
	switch dataDir, isServer := dataDirOf(walDir); {
	case a.config.Spool == NoSpool:
		return "", nil
	case a.config.Spool != "":
		return a.config.Spool, nil
	case isServer && exists(filepath.Join(dataDir, "standby.signal")):
		// It will get the whole segment later.
		return "", nil
	}
	note, err := store.ReadSmall(a.store, spoolNote)
	if errors.Is(err, store.ErrAbsent) {
		if dir := a.store.Path(spoolFolder); !a.store.Remote() && exists(dir) {
			return dir, nil
		}
		return "", nil
	} else if err != nil {
		return "", err
	}
	host, dir, _ := strings.Cut(strings.TrimSuffix(note, "\n"), "\n")
	if _, err := os.Lstat(dir); errors.Is(err, os.ErrNotExist) {
		a.config.Log.Warn("a receiver's spool may hold later commits, and is not on this machine; copy it here and name it with --spool", "host", host, "spool", dir)
		return "", nil
	}
	return dir, nil
}

// readSpooled fills dst with a segment that only a receiver's spool has, padded
// with zeros. It leaves dst empty if there is none to serve.
func (a *Archive) readSpooled(dst *spill.Buffer, wanted walfile.Name, m markers, dest string) (whole bool, err error) {
	if wanted.Kind != walfile.Segment {
		return false, nil
	}
	walDir := durable.Parent(dest)
	dir, err := a.findSpool(walDir)
	if err != nil || dir == "" {
		return false, err
	}
	held, err := spool.ReadPadded(dst, dir, wanted)
	if err == nil && held.Usable() {
		err = checkSpooled(wanted, dst.Content(), m)
	}
	if err != nil {
		return false, fmt.Errorf("the spool %s: %w; to recover without its commits, add --spool %s", dir, err, NoSpool)
	}
	// The server prefers what we give it, and would overwrite a longer copy of its own.
	if own := filepath.Join(walDir, wanted.Text); !held.Usable() || filepath.Base(dest) != wanted.Text && beginsWith(own, io.NewSectionReader(dst, 0, held.Size)) {
		dst.Close()
	}
	return held.Complete(), nil
}

// paddedTime, as its modification time, marks a segment that was padded with
// zeros. A server with archive_mode = always offers all that it restores to the
// archive, where this one would take the real segment's place. The mark survives
// the server's rename, and ends with its first write.
const paddedTime = 946_684_802

func markPadded(path string) error { return os.Chtimes(path, time.Time{}, time.Unix(paddedTime, 0)) }

// isOfferedBack reports whether a server offers a segment that Fetch has padded.
func isOfferedBack(src *source, file *os.File) bool {
	info, err := file.Stat()
	return err == nil && src.name.Kind == walfile.Segment && info.ModTime().Equal(time.Unix(paddedTime, 0)) &&
		isReady(durable.Parent(file.Name()), src.name)
}

func checkSpooled(name walfile.Name, content *io.SectionReader, m markers) error {
	src, err := newSource(name, content)
	if err == nil && m.bound && src.head.SystemID != m.owner {
		return fmt.Errorf("it belongs to the cluster with system identifier %d, but the archive to %d", src.head.SystemID, m.owner)
	}
	return err
}

func beginsWith(path string, prefix *io.SectionReader) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	comparer := stream.NewComparer(prefix)
	_, err = io.CopyN(comparer, file, prefix.Size())
	return err == nil && comparer.Result() == nil
}
