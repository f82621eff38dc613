package durable

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Output is a Draft for a process that gives up root's rights while it writes. A small
// shell process keeps them, to rename the file at the end, or to remove it even after a SIGKILL.
type Output struct {
	*os.File
	folder     *os.File
	keeper     *exec.Cmd
	orders     io.WriteCloser
	complaints strings.Builder
}

const keeperScript = `trap '' HUP INT TERM; read -r _ && mv -f -- "$1" "$2" || { rm -f -- "$1"; exit 1; }`

// NewOutput starts a file that will replace path. A device or a pipe is written directly, and so is standard output, for no path or "-".
// The caller defers Discard.
func NewOutput(path string) (_ *Output, err error) {
	o := &Output{File: os.Stdout}
	if path == "" || path == "-" {
		return o, nil
	}
	mode := os.FileMode(0o666)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		o.File, err = os.OpenFile(path, os.O_WRONLY, 0)
		return o, err
	} else if err == nil {
		if path, err = RealPath(path); err != nil {
			return nil, err
		}
		mode = info.Mode().Perm()
	}
	if o.folder, err = os.Open(Parent(path)); err != nil {
		return nil, err
	}
	draft := Parent(path) + "/.pgcinch-unfinished-" + rand.Text()
	o.keeper = exec.Command("/bin/sh", "-c", keeperScript, "pgcinch-output", draft, path)
	o.keeper.Stderr, o.keeper.SysProcAttr = &o.complaints, &syscall.SysProcAttr{Setsid: true}
	if o.orders, err = o.keeper.StdinPipe(); err == nil {
		err = o.keeper.Start()
	}
	if err == nil {
		o.File, err = os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	}
	if err != nil {
		o.Discard()
		return nil, err
	}
	return o, nil
}

// Publish gives the file its name.
func (o *Output) Publish() error {
	if o.keeper == nil {
		return nil
	}
	if err := cmp.Or(o.Sync(), o.Close()); err != nil {
		return err
	}
	_, err := fmt.Fprintln(o.orders)
	if err = cmp.Or(err, o.keeper.Wait()); err != nil {
		return fmt.Errorf("the file cannot get its name: %w: %s", err, strings.TrimSpace(o.complaints.String()))
	}
	_ = o.folder.Sync() // not every file system can, and the content is safe
	return nil
}

// Discard removes a file that has not been published.
func (o *Output) Discard() {
	if o.keeper != nil && o.orders != nil {
		_, _, _ = o.orders.Close(), o.keeper.Wait(), o.folder.Close() // after Publish, the first two are done
	}
}
