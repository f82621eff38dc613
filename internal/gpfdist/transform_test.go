package gpfdist

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
)

const transforms = `---
VERSION: 1.0.0.1
TRANSFORMATIONS:
  upper:
    TYPE: Input
    COMMAND: /bin/sh upper.sh %FileName%
    SAFE: \.txt(\.gz)?$
  list:
    TYPE: input
    CONTENT: paths
    COMMAND: /bin/cat %filename%
  words:
    TYPE: input
    COMMAND: /bin/sh -c 'printf "[%s]" "$@"' sh "a b" c\ d '' x%filename%
  status:
    TYPE: input
    COMMAND: /bin/sh -c "echo whole; printf part; exit 3"
  noisy:
    TYPE: input
    COMMAND: /bin/sh -c "echo row; echo bad XML >&2"
  console:
    TYPE: input
    STDERR: console
    COMMAND: /bin/sh -c "echo row; echo >&2"
  unfound:
    TYPE: input
    COMMAND: cat %filename%
  endless:
    TYPE: input
    COMMAND: /bin/sh -c "echo row; sleep 1000 > child"
  store:
    TYPE: output
    COMMAND: /bin/sh -c 'tr a-z A-Z > "$0"' %filename%
  reject:
    TYPE: output
    COMMAND: /bin/sh -c "cat > /dev/null; echo no room >&2; exit 1"
  deaf:
    TYPE: output
    COMMAND: /bin/sh -c "exit 0"
`

func startTransforms(t *testing.T, config Config) *fixture {
	t.Helper()
	config.Transforms = "transforms.yaml"
	return start(t, config, map[string]string{
		"transforms.yaml": "\xEF\xBB\xBF" + strings.ReplaceAll(transforms, "\n", "\r\n"), "upper.sh": `tr a-z A-Z < "$1"`,
		"a.txt": "one", "b.txt": "two\n", "c.txt.gz": "plain\n", "$(touch x);.txt": "odd\n",
	})
}

func through(name string) segment.Headers { return segment.Headers{"X-GP-TRANSFORM": name} }

func TestInputTransforms(t *testing.T) {
	f := startTransforms(t, Config{})
	f.wantLoad("/*.txt", through("upper"), "ODD\nONE\nTWO\n")
	f.wantLoad("/c.txt.gz#transform=upper", nil, "PLAIN\n")
	f.wantLoad("/?.txt%23transform=upper", through("list"), f.path("a.txt")+"\n"+f.path("b.txt")+"\n")
	f.wantLoad("/absent", through("words"), "[a b][c d][][x%filename%]")
	f.wantLoad("/a.txt", through("console"), "row\n")

	rows, err := f.load("/a.txt", through("status"))
	wantError(t, err, f.path("a.txt"), "transform status failed with exit status 3")
	wantText(t, rows, "whole\n")
	f.wantLoadError("/a.txt", through("noisy"), f.path("a.txt"), "bad XML")
	f.wantLoadError("/a.txt", through("unfound"), "500", "PATH is not searched")
	f.wantLoadError("/upper.sh a.txt", through("upper"), "400 invalid request (path does not match safe regex)")
	f.wantLoadError("/a.txt", through("store"), "400 invalid request (unsupported input #transform)")
	f.wantLoadError("/a.txt", through("Upper"), "400 invalid request (unsupported input #transform)")

	must(t, os.Symlink(t.TempDir(), f.path("link")))
	f.wantLoadError("/link/a.txt", through("upper"), "403")
}

func TestCancelledQueryEndsItsTransform(t *testing.T) {
	f := startTransforms(t, Config{})
	f.makePipe("child")
	conn := f.dial()
	_, err := segment.Send(conn, segment.Request("GET", "/a.txt", "scan", 0, through("endless")))
	must(t, err)
	child, err := os.Open(f.path("child"))
	must(t, err)
	defer child.Close()
	must(t, conn.Close())
	_, err = child.Read(make([]byte, 1))
	wantError(t, err, "EOF")
}

func TestOutputTransforms(t *testing.T) {
	for _, delay := range []time.Duration{0, 10 * time.Millisecond} {
		f := startTransforms(t, Config{CloseDelay: delay})
		writer := func(name string) *writer {
			w := f.writer("/out.gz", name, 0)
			w.headers = through(name)
			return w
		}
		must(t, writer("store").insert("one\n", "two\n"))
		wantText(t, f.file("out.gz"), "ONE\nTWO\n")

		w := writer("reject")
		wantError(t, w.insert("one\n"), "500 cannot write into file out.gz", "no room")
		wantError(t, w.done(), "500", "no room")
		wantError(t, writer("deaf").insert(numbered(100_000)), "500", "before it had read all rows")
		wantError(t, writer("upper").begin(), "400 invalid request (unsupported output #transform)")
	}
}

func TestBadTransformDefinitions(t *testing.T) {
	for definition, want := range map[string]string{
		"{COMMAND: x}":                           "TYPE",
		"{TYPE: input}":                          "COMMAND is missing",
		`{TYPE: input, COMMAND: x "y}`:           "unclosed quote",
		"{TYPE: input, COMMAND: x, safe: y}":     "unknown key safe",
		"{TYPE: input, COMMAND: x, SAFE: (}":     "SAFE",
		"{TYPE: input, COMMAND: x, CONTENT: no}": "must be data or paths",
		"[":                                      "line",
	} {
		dir := t.TempDir()
		writeFile(t, dir+"/t.yaml", "TRANSFORMATIONS:\n  name: "+definition)
		_, err := Listen(Config{Dir: dir, Bind: "127.0.0.1", Transforms: "t.yaml"})
		wantError(t, err, dir+"/t.yaml", want)
	}
}
