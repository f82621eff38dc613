package scratch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

var (
	// ErrFolder means that the server cannot have its folder in the one that was named.
	ErrFolder = errors.New("cannot hold a scratch server")
	// ErrNoRoom means that the disk is too small.
	ErrNoRoom = errors.New("the disk is too small")
)

const (
	folderPrefix      = "pgcinch-scratch-"
	dataFolder        = "data"
	tablespacesFolder = "tablespaces"
	lockFile          = "lock"
	// maxParent leaves room for the socket, whose path may have 103 bytes on macOS.
	maxParent = 103 - len("/"+folderPrefix+"4294967295/.s.PGSQL.5432")
)

// janitorScript reads the ID of each server that starts, and an empty line when that has ended.
// Its input closes when we end, however we do.
const janitorScript = `trap '' HUP INT TERM
while read -r line; do server=$line; done
if [ -n "$server" ] && kill -s QUIT "$server"; then
  for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 "$server" || break; sleep 1; done
fi
rm -rf -- "$1"`

// folder is private, and holds all that a server writes.
type folder struct {
	dir     string
	unlock  func() error
	janitor *exec.Cmd
	servers io.WriteCloser // the janitor's input
}

func newFolder(parent string) (_ *folder, err error) {
	unfit := func(cause error) error { return fmt.Errorf("%s %w: %w", parent, ErrFolder, cause) }
	resolved, err := durable.RealPath(parent)
	switch {
	case err != nil:
		return nil, unfit(err)
	case len(resolved) > maxParent || strings.ContainsAny(resolved, `,"`):
		return nil, unfit(fmt.Errorf("a socket needs a folder whose path has at most %d bytes, and no comma or double quote", maxParent))
	}
	sweep(resolved)
	f := &folder{}
	if f.dir, err = os.MkdirTemp(resolved, folderPrefix); err != nil {
		return nil, unfit(err)
	}
	f.janitor = exec.Command("/bin/sh", "-c", janitorScript, "pgcinch-janitor", f.dir)
	f.janitor.Dir, f.janitor.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	if f.unlock, err = durable.Lock(f.path(lockFile)); err == nil {
		f.servers, err = f.janitor.StdinPipe()
	}
	if err == nil {
		err = f.janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(f.dir))
	}
	return f, nil
}

// sweep removes our folders that a power cut has left behind, or a kill that took the janitor too.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent) // one that can only be written will do
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), folderPrefix) {
			continue
		}
		// One that has no data yet may be about to be locked.
		var data, lock syscall.Stat_t
		if cmp.Or(syscall.Lstat(dir+"/"+dataFolder, &data), syscall.Lstat(dir+"/"+lockFile, &lock)) != nil || int(lock.Uid) != os.Geteuid() {
			continue
		}
		if unlock, err := durable.Lock(filepath.Join(dir, lockFile)); err == nil {
			_ = os.RemoveAll(dir) // what stays counts against the room
			_ = unlock()
		}
	}
}

func (f *folder) path(names ...string) string {
	return filepath.Join(append([]string{f.dir}, names...)...)
}

func (f *folder) remove() (err error) {
	// A fetch that was working ahead may write for a moment longer than the server.
	for range 50 {
		if err = os.RemoveAll(f.dir); err == nil {
			break
		}
		time.Sleep(pollInterval)
	}
	_, _, _ = f.servers.Close(), f.janitor.Wait(), f.unlock() // the folder is all that matters
	return err
}

// maxKeptWAL is about the most that pg_wal holds, with the default max_wal_size.
const maxKeptWAL = 2 << 30

func (s *Server) checkRoom(restored int64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(s.folder.dir, &disk); err != nil {
		return err
	}
	b := s.Plan.Backup
	free, replayed := disk.Bavail*uint64(disk.Bsize), uint64(s.Plan.Stop-b.Start)
	needed := uint64(restored+4*b.SegmentSize) + min(replayed, maxKeptWAL)
	if free < needed {
		return fmt.Errorf("%w: the recovery needs %s, and %s has %s free", ErrNoRoom, humanize.Bytes(needed), s.config.Parent, humanize.Bytes(free))
	}
	if free < needed+replayed {
		s.log.Warn("the disk may fill up, if the WAL makes the tables grow", "spare", humanize.Bytes(free-needed), "wal", humanize.Bytes(replayed))
	}
	return nil
}
