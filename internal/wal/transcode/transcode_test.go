package transcode

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// newRemoval returns a job that compresses and removes, and an input for it.
func newRemoval(t *testing.T) (job *Job, fsys *faultfs.FS, input string) {
	t.Helper()
	fsys, input = &faultfs.FS{}, filepath.Join(t.TempDir(), "input")
	pgtest.WriteFile(t, input, []byte("the only copy"))
	return &Job{
		RemoveInput: true, Disk: durable.NewDisk(fsys), Stdout: os.Stdout,
		Watch: func(_ string, src *os.File, _ int64) (io.Reader, func()) { return src, func() {} },
	}, fsys, input
}

func TestTheInputGoesOnlyOnceTheOutputIsDurable(t *testing.T) {
	job, fsys, input := newRemoval(t)
	wasDurable := false
	fsys.Fault = func(op faultfs.Op, path string) error {
		if op == faultfs.Remove && path == input {
			wasDurable = fsys.SurvivesPowerCut(input + ".cinch")
		}
		return nil
	}
	pgtest.Must(t, job.Run(input))
	if !wasDurable {
		t.Error("a power cut could have taken both copies")
	}
}

func TestTheInputStaysIfTheOutputDoesNotHoldIt(t *testing.T) {
	job, _, input := newRemoval(t)
	job.Watch = func(string, *os.File, int64) (io.Reader, func()) { return strings.NewReader("the only cop"), func() {} }
	err := job.Run(input)
	if files := pgtest.Files(t, filepath.Dir(input)); err == nil || strings.Join(files, " ") != "input" {
		t.Errorf("got %v and files %q", err, files)
	}
}

// createBeforePublication writes a file at the last moment before the job names its output.
func createBeforePublication(fsys *faultfs.FS, path string) {
	fsys.Fault = func(op faultfs.Op, _ string) error {
		if op == faultfs.RenameNoReplace {
			return os.WriteFile(path, []byte("newer"), 0o600)
		}
		return nil
	}
}

func TestAnInputThatChangesMeanwhileIsKept(t *testing.T) {
	job, fsys, input := newRemoval(t)
	createBeforePublication(fsys, input)
	if err := job.Run(input); err == nil || string(pgtest.ReadFile(t, input)) != "newer" {
		t.Errorf("got %v", err)
	}
}

func TestAnOutputThatAppearsMeanwhileIsKept(t *testing.T) {
	job, fsys, input := newRemoval(t)
	createBeforePublication(fsys, input+".cinch")
	err := job.Run(input)
	if got := string(pgtest.ReadFile(t, input)) + ", " + string(pgtest.ReadFile(t, input+".cinch")); !errors.Is(err, fs.ErrExist) || got != "the only copy, newer" {
		t.Errorf("got %v, and the files hold %q", err, got)
	}
}
