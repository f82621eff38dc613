package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/pgcinch/pgcinch/internal/wal"
)

// prefetcherFlag makes `wal fetch` the process that works ahead for other fetches.
// Its value says in which of the archives, counting from 1.
const prefetcherFlag = "as-prefetcher"

// startPrefetcher runs this command line again, with that flag. The process stays in
// our group, so that the server's signals reach it, and holds none of our output open.
func startPrefetcher(archive int, lock *os.File) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, append([]string{fmt.Sprintf("--%s=%d", prefetcherFlag, archive)}, os.Args[1:]...)...)
	cmd.ExtraFiles = []*os.File{lock}
	return cmd.Start()
}

// runPrefetcher is the work of that process.
func runPrefetcher(ctx context.Context, all wal.Several, archive uint, dest string) error {
	if archive > uint(len(all)) || all[archive-1].Err != nil {
		return errors.New("the archive to prefetch from cannot be opened")
	}
	return all[archive-1].Archive.Prefetch(ctx, dest, os.NewFile(3, "the prefetcher's lock"))
}
