package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// parsed returns a command with its flags as they would be when it starts.
func parsed(t *testing.T, line string) (*cobra.Command, error) {
	t.Helper()
	root, args := Commands(), strings.Fields(line)
	cmd, _, err := root.Find(args)
	pgtest.Must(t, err)
	cmd.Args, cmd.PreRun, cmd.RunE = cobra.ArbitraryArgs, nil, func(*cobra.Command, []string) error { return nil }
	return cmd, execute(root, args)
}

// wantFlags checks flags, given as name=value.
func wantFlags(t *testing.T, line string, want ...string) {
	t.Helper()
	cmd, err := parsed(t, line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	for _, pair := range want {
		name, value, _ := strings.Cut(pair, "=")
		if got := valueOf(cmd, name); got != value {
			t.Errorf("%s: --%s is %q, want %q", line, name, got, value)
		}
	}
}

func wantRefusal(t *testing.T, line string, phrases ...string) {
	t.Helper()
	_, err := parsed(t, line)
	if err == nil {
		t.Fatalf("%s was accepted; want %q", line, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %q, want %q and no secret", line, err, phrase)
		}
	}
}

// withConfig makes content the user's configuration file, and returns its folder.
func withConfig(t *testing.T, content string) string {
	t.Helper()
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", home)
	dir := filepath.Join(home, "pgcinch")
	pgtest.Must(t, os.Mkdir(dir, 0o700))
	pgtest.WriteFile(t, dir+"/pgcinch.yaml", []byte(content))
	return dir
}

func TestNoRepeatedFlagDropsAValue(t *testing.T) {
	withConfig(t, "")
	pairs := [][2]string{
		{"true", "false"}, {"1", "2"}, {"400", "500"}, {"40000", "50000"}, {"1h", "2h"}, {"fast", "max"}, {"zstd", "lz4"},
		{"0/1", "0/2"}, {"on", "off"}, {"127.0.0.1", "127.0.0.2"},
	}
	for _, cmd := range leaves(Commands()) {
		if cmd.PersistentPreRunE != nil || cmd.PersistentPreRun != nil {
			t.Errorf("%s replaces the hook that checks its flags", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			i := slices.IndexFunc(pairs, func(p [2]string) bool { return flag.Value.Set(p[0]) == nil && flag.Value.Set(p[1]) == nil })
			if i < 0 || collects(flag) || flag.Name == "help" {
				return
			}
			wantRefusal(t, sectionOf(cmd)+" --"+flag.Name+"="+pairs[i][0]+" --"+flag.Name+"="+pairs[i][1], "--"+flag.Name, "more than once")
		})
	}
	wantRefusal(t, "gpfdist -p1 --port 2", "--port (-p)")
	wantRefusal(t, "wal receive -d password=hunter2 -d host=a", "--dbname")
	wantFlags(t, "wal push --archive a --archive=a -r x -r y", "archive=a", "recipient=[x,y]")
	wantFlags(t, "gpfdist -vv -p 1 --port=1", "verbose=true", "port=1")
	wantFlags(t, "link run --server a psql --server b", "server=a")
}

func TestAVariableWithItsCommandsNameWins(t *testing.T) {
	withConfig(t, "")
	for name, value := range map[string]string{
		"CODEC": "none", "WAL_CODEC": "gzip", "WAL_CONVERT_CODEC": "lz4", "TIMEOUT": "9", "WAL_RECEIVE_TIMEOUT": "90s", "GPFDIST_CONFIG": "t.yaml",
	} {
		t.Setenv("PGCINCH_"+name, value)
	}
	wantFlags(t, "wal receive", "codec=gzip", "timeout=1m30s")
	wantFlags(t, "wal convert", "codec=lz4")
	wantFlags(t, "journal append", "codec=none")
	wantFlags(t, "gpfdist", "timeout=9", "config=t.yaml")
}

const twoClusters = `level: fast
parallel: 2
wal fetch:
  prefetch: 3
clusters:
  a:
    data-directory: a-data
    archive: a-wal
    codec: gzip
    parallel: 5
    recipients-file: [one.pub, /two.pub]
    host: db1
    s3-path-style: on
    spool: none
    wal receive:
      codec: lz4
      slot: 0123
  b:
    data-directory: b-data
    archive: s3://b/wal
`

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	dir := withConfig(t, twoClusters)
	wantFlags(t, "wal push --cluster a", "archive="+dir+"/a-wal", "codec=gzip", "level=fast", "parallel=5", "s3-path-style=true",
		"recipients-file=["+dir+"/one.pub,/two.pub]")
	wantFlags(t, "wal receive --cluster a", "codec=lz4", "slot=0123", "host=db1")
	wantFlags(t, "wal fetch --cluster a", "spool=none", "prefetch=3")
	wantFlags(t, "wal push --cluster b", "archive=s3://b/wal", "codec=cinch", "parallel=2", "recipients-file=[]")

	wantFlags(t, "wal convert --cluster a -r new", "recipients-file=[]")
	wantFlags(t, "wal convert --cluster a --decrypt", "recipients-file=[]")
	wantFlags(t, "wal convert --cluster a --decrypt=false", "recipients-file=["+dir+"/one.pub,/two.pub]")
	wantFlags(t, "wal receive --cluster a -d host=db2", "host=")

	t.Setenv("PGCINCH_CLUSTER", "a")
	wantFlags(t, "journal append", "codec=zstd")
	wantFlags(t, "compress", "level=default")
	t.Setenv("PGCINCH_CODEC", "none")
	wantFlags(t, "wal receive", "codec=none")
	wantFlags(t, "wal receive --codec zstd", "codec=zstd")
}

func TestTheDataDirectoryChoosesTheCluster(t *testing.T) {
	dir := withConfig(t, twoClusters)
	wantRefusal(t, "wal list", "--cluster", "a, b")
	wantRefusal(t, "wal list --cluster c", `no cluster "c"`, "a, b")
	wantFlags(t, "wal push --archive /other", "cluster=", "codec=cinch", "level=fast")
	wantFlags(t, "wal analyze pg_wal", "archive=")

	data := t.TempDir()
	pgtest.WriteFile(t, data+"/PG_VERSION", nil)
	pgtest.Must(t, os.Symlink(data, dir+"/b-data"))
	t.Chdir(data)
	wantFlags(t, "wal push", "cluster=b", "archive=s3://b/wal")
	wantFlags(t, "wal push --cluster a", "codec=gzip")
	pgtest.Must(t, os.Symlink(data, dir+"/a-data"))
	wantRefusal(t, "wal push", "a and b have the same data-directory")

	withConfig(t, "clusters: {a: {archive: /a}}")
	wantFlags(t, "wal push", "archive=/a")
	withConfig(t, "clusters: {a: {archive: /a, data-directory: /elsewhere}}")
	wantRefusal(t, "wal push", "--cluster")
	t.Chdir(dir)
	wantFlags(t, "wal list", "archive=/a")
}

func TestMistakesInTheFileNameTheirLine(t *testing.T) {
	for content, phrase := range map[string]string{
		"archve: /a":                        `line 2: unknown key "archve"`,
		"level: max":                        "line 2: level is already set on line 1",
		"prefetch: many":                    "line 2: invalid value for prefetch",
		"s3-path-style: hunter2":            "line 2: invalid value for s3-path-style",
		"codec: [/a, /b]":                   "line 2: codec takes one value",
		"archive:":                          "line 2: archive has no value",
		"archive: ~/wal":                    "line 2: invalid value for archive: ~",
		"archive: “/wal”":                   "line 2: the value of archive starts with a curly quote",
		"dry-run: true":                     "line 2: dry-run belongs in the section",
		"as-prefetcher: true":               "line 2: unknown key",
		"compress: {rm: true}":              `line 2: unknown section "compress"`,
		"wal push extra: {level: max}":      `line 2: unknown section`,
		"clusters: {x: {codec: rar}}":       "line 2: invalid value for codec",
		"archive: /a\nclusters: {x: {}}":    "line 2: each cluster needs an archive",
		"---\narchive: /a":                  "line 2: a second document",
		"\tarchive: /a":                     "line 2",
		"environment: {PGCINCH_CODEC: a}":   "line 2: PGCINCH_CODEC is pgcinch's own",
		"environment: {A:hunter2}":          "line 2: expected `key: value`",
		"environment:\n  A=hunter2":         "line 3: expected lines",
		"environment:\n  A: *hunter2":       "starts with *",
		"environment:\n  A: &x hunter2":     "line 3: the value of A starts with &",
		"environment:\n  A: !hunter2":       "line 3: the value of A starts with &",
		"environment-files: {A: hunter2}":   "line 2: cannot read the file for A: no such file",
		"environment-files: {A: /dev/zero}": "larger than 1 MiB",
	} {
		dir := withConfig(t, "level: fast\n"+content+"\n")
		wantRefusal(t, "wal list", dir+"/pgcinch.yaml", phrase)
		wantFlags(t, "compress", "level=default")
	}
	wantRefusal(t, "wal list --config /no/such.yaml", "/no/such.yaml: no such file")
}

func TestFilesSavedOnWindowsReadTheSame(t *testing.T) {
	utf16 := func(text string) string {
		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		pgtest.Must(t, err)
		return saved
	}
	for _, save := range []func(string) string{strings.Clone, utf16, func(text string) string { return "\uFEFF" + text }} {
		dir := withConfig(t, save("archive: /wäl\r\nenvironment:\r\n  T_PLAIN: a b\r\n  T_SET: file\r\nenvironment-files:\r\n  T_SECRET: secret\r\n"))
		pgtest.WriteFile(t, dir+"/secret", []byte(save(" pä ss\r\n")))
		t.Setenv("T_PLAIN", "")
		t.Setenv("T_SECRET", "")
		t.Setenv("T_SET", "process")
		wantFlags(t, "wal list", "archive=/wäl")
		if got := os.ExpandEnv("$T_PLAIN|$T_SECRET|$T_SET"); got != "a b| pä ss|process" {
			t.Errorf("the variables are %q", got)
		}
	}
}

func TestFetchArgumentsRepeatWhatTheFileDoesNotSay(t *testing.T) {
	dir := withConfig(t, twoClusters)
	t.Chdir(dir)
	t.Setenv("PGCINCH_S3_REGION", "mars")
	t.Setenv("PGCINCH_CONFIG", "pgcinch.yaml")
	cmd, err := parsed(t, "wal verify --json --cluster a -i k1 -i /k2 --s3-path-style=false --s3-retry-for 0s")
	pgtest.Must(t, err)
	args, err := commandLike(cmd, "wal", "fetch")
	pgtest.Must(t, err)
	want := "wal fetch --cluster a --config " + dir + "/pgcinch.yaml --identity " + dir + "/k1 --identity /k2 --s3-path-style=false --s3-region mars --s3-retry-for 0s"
	if got := strings.Join(args[1:], " "); got != want || !filepath.IsAbs(args[0]) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTheExampleFileIsValid(t *testing.T) {
	wantFlags(t, "wal receive --cluster main --config ../../packaging/pgcinch.example.yaml", "archive=/mnt/backup/main", "slot=pgcinch")
}

func TestTheKeysOfTheSourceDoNotMakeACopyEncryptAnew(t *testing.T) {
	withConfig(t, "archive: /a\nrecipient: old\n")
	wantFlags(t, "copy", "recipient=[]")
	withConfig(t, "archive: /a\nrecipient: old\ncopy:\n  recipient: new\n")
	wantFlags(t, "copy", "recipient=[new]")
}
