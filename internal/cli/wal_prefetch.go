package cli

import (
	"os"
	"os/exec"
)

// prefetcherFlag makes `wal fetch` the process that works ahead for other fetches.
const prefetcherFlag = "as-prefetcher"

// startPrefetcher runs this command line again, with that flag. The process stays in
// our group, so that the server's signals reach it, and holds none of our output open.
func startPrefetcher(lock *os.File) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, append([]string{"--" + prefetcherFlag + "=true"}, os.Args[1:]...)...)
	cmd.ExtraFiles = []*os.File{lock}
	return cmd.Start()
}

// inheritedLock returns the file that startPrefetcher has passed on.
func inheritedLock() *os.File { return os.NewFile(3, "the prefetcher's lock") }
