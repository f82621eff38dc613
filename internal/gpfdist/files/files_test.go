package files

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// newTree serves a folder in which each named file holds its own name and a newline.
func newTree(t *testing.T, config Config, names ...string) *Tree {
	t.Helper()
	config.WorkDir = t.TempDir()
	config.Dir = filepath.Join(config.WorkDir, "served [1]") // not to be taken for a pattern
	pgtest.Must(t, os.Mkdir(config.Dir, 0o700))
	for _, name := range names {
		path := filepath.Join(config.Dir, name)
		pgtest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		pgtest.Must(t, os.WriteFile(path, []byte(name+"\n"), 0o600))
	}
	tree, err := NewTree(config)
	pgtest.Must(t, err)
	return tree
}

func (t *Tree) path(name string) string { return filepath.Join(t.config.Dir, name) }

// read returns the content of all the streams that a request names.
func read(tree *Tree, request string, transform *Transform) (string, error) {
	inputs, err := tree.Inputs(request, transform)
	if err != nil {
		return "", err
	}
	var all strings.Builder
	for i := range inputs.Paths {
		input, err := inputs.Open(context.Background(), i, func(int) {})
		if err != nil {
			return "", err
		}
		_, err = io.Copy(&all, input)
		if input.Close(); err != nil {
			return "", err
		}
	}
	return all.String(), nil
}

// write stores the batches, as one statement does.
func write(tree *Tree, request string, transform *Transform, batches ...string) error {
	destination, err := tree.Destination(request, transform)
	if err != nil {
		return err
	}
	output, err := destination.Open(context.Background(), context.Background())
	if err != nil {
		return err
	}
	for _, batch := range batches {
		stored, encodeErr := destination.Encode([]byte(batch))
		_, writeErr := output.Write(stored)
		err = errors.Join(err, encodeErr, writeErr)
	}
	return errors.Join(err, output.Close())
}

func TestRequestsNameFiles(t *testing.T) {
	tree := newTree(t, Config{}, "a1", "a2", "b1", ".hidden", "d/x", "d/y", "d/.z", "two words", "c[1]", "rows.snappy")
	for request, want := range map[string]string{
		"/a1": "a1", "/a*": "a1,a2", "/?1": "a1,b1", "/[!a]1": "b1", "/a[[:digit:]]": "a1,a2", "/b1 a1": "b1,a1", "/.h*": ".hidden",
		"/d": "d/x,d/y", "/*/y": "d/y", "/two words": "two words", "/c[1]": "c[1]", "/rows.snappy": "rows.snappy",
	} {
		if got, err := read(tree, request, nil); err != nil || got != strings.ReplaceAll(want, ",", "\n")+"\n" {
			t.Errorf("%s: got %q, %v; want %s", request, got, err, want)
		}
	}
}

func TestBadRequestsHaveTheirKind(t *testing.T) {
	tree := newTree(t, Config{}, "a1", "a2", "d/x", "a.zip", "../outside")
	pgtest.Must(t, errors.Join(os.Mkdir(tree.path("empty"), 0o700), os.Symlink("../outside", tree.path("out")), os.Symlink("gone", tree.path("dangling"))))
	for request, want := range map[string]Kind{
		"/none": ErrNotFound, "/a1 none*": ErrNotFound, "/dang*": ErrNotFound, "/empty": ErrNoMatch, "/a1 d": ErrFolder,
		"/a.zip": ErrUnsupported, "/out": ErrOutside, "/../outside": ErrOutside,
	} {
		if _, err := read(tree, request, nil); !errors.Is(err, want) {
			t.Errorf("reading %s: got %v, want %v", request, err, want)
		}
	}
	for request, want := range map[string]Kind{"/a?": ErrMany, "/new.xz": ErrUnsupported, "/out": ErrOutside, "/../new": ErrOutside, "/none/new": ErrOpen} {
		if err := write(tree, request, nil, "row\n"); !errors.Is(err, want) {
			t.Errorf("writing %s: got %v, want %v", request, err, want)
		}
	}
	for _, dir := range []string{"/", tree.path("a1"), tree.path("none")} {
		if _, err := NewTree(Config{Dir: dir}); !errors.Is(err, ErrCannotServe) {
			t.Errorf("serving %s: %v", dir, err)
		}
	}
}

func TestFilesOutsideTheFolderAreServedOnlyByChoice(t *testing.T) {
	for _, config := range []Config{{FollowSymlinks: true}, {Fixed: "outside"}} {
		tree := newTree(t, config, "../outside")
		pgtest.Must(t, os.Symlink("../outside", tree.path("out")))
		if got, err := read(tree, "/out", nil); err != nil || got != "../outside\n" {
			t.Errorf("%+v: got %q, %v", config, got, err)
		}
	}
}

func TestWrittenFilesAreReadBack(t *testing.T) {
	tree := newTree(t, Config{})
	for name, isPlain := range map[string]bool{"/t": true, "/t.snappy": true, "/t.gz": false, "/t.ZST": false, "/t.lz4": false} {
		pgtest.Must(t, write(tree, name, nil))
		if got, err := read(tree, name, nil); err != nil || got != "" {
			t.Errorf("%s with no rows: got %q, %v", name, got, err)
		}
		pgtest.Must(t, errors.Join(write(tree, name, nil, "1\n", "2\n"), write(tree, name, nil, "3\n")))
		if got, err := read(tree, name, nil); err != nil || got != "1\n2\n3\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		if stored := string(pgtest.ReadFile(t, tree.path(name))); (stored == "1\n2\n3\n") != isPlain {
			t.Errorf("%s holds %q", name, stored)
		}
	}
}

func TestAPipeHasOneReader(t *testing.T) {
	tree := newTree(t, Config{})
	pgtest.Must(t, syscall.Mkfifo(tree.path("pipe"), 0o600))
	inputs, err := tree.Inputs("/pipe", nil)
	pgtest.Must(t, err)
	first, err := inputs.Open(t.Context(), 0, func(int) {})
	pgtest.Must(t, err)
	defer first.Close()
	if _, err := read(tree, "/pipe", nil); !errors.Is(err, ErrPipeTaken) {
		t.Errorf("a second reader: %v", err)
	}
	pgtest.Must(t, write(tree, "/pipe", nil, "row\n"))
	if got, err := io.ReadAll(first); err != nil || string(got) != "row\n" || !inputs.MayStall {
		t.Errorf("got %q, %v; MayStall is %v", got, err, inputs.MayStall)
	}
}

func TestTransforms(t *testing.T) {
	tree := newTree(t, Config{}, "a1", "a2", "b")
	path := filepath.Join(t.TempDir(), "transforms.yaml")
	pgtest.WriteFile(t, path, []byte(`TRANSFORMATIONS:
  upper: {TYPE: input, COMMAND: '/bin/sh -c ''tr a-z A-Z <"$0"'' %filename%', SAFE: '/a[^/]*$'}
  fails: {TYPE: input, COMMAND: '/bin/sh -c "echo no good >&2; exit 3"'}
  store: {TYPE: output, COMMAND: '/bin/sh -c ''sort >"$0"'' %filename%'}
`))
	transforms, err := LoadTransforms(path)
	pgtest.Must(t, err)
	if got, err := read(tree, "/a*", transforms["upper"]); err != nil || got != "A1\nA2\n" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := read(tree, "/b", transforms["upper"]); !errors.Is(err, ErrUnsafe) {
		t.Errorf("a path that SAFE forbids: %v", err)
	}
	if _, err := read(tree, "/b", transforms["fails"]); err == nil || !strings.Contains(err.Error(), "no good") {
		t.Errorf("a command that fails: %v", err)
	}
	pgtest.Must(t, write(tree, "/sorted", transforms["store"], "2\n", "1\n"))
	if got := string(pgtest.ReadFile(t, tree.path("sorted"))); got != "1\n2\n" {
		t.Errorf("the command stored %q", got)
	}
}

func TestCommandsAreSplitIntoWords(t *testing.T) {
	for command, want := range map[string][]string{
		`a  b`: {"a", "b"}, `a "b c" ''`: {"a", "b c", ""}, `a\ b \"c`: {"a b", `"c`}, `'a\ b' \n`: {`a\ b`, `\n`}, `a "b`: nil, ` `: nil,
	} {
		if got, err := splitCommand(command); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %q, %v; want %q", command, got, err, want)
		}
	}
}
