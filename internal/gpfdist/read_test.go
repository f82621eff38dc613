package gpfdist

import (
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
)

var (
	asCSV       = segment.Headers{"X-GP-CSVOPT": segment.CSV}
	withHeader  = segment.Headers{"X-GP-CSVOPT": "m1x34q34n0h1"}
	withZstd    = segment.Headers{"X-GP-ZSTD": "1"}
	asProtocol0 = segment.Headers{"X-GP-PROTO": "0"}
)

// twoBzip2Streams is `echo one | bzip2; echo two | bzip2`.
const twoBzip2Streams = "QlpoOTFBWSZTWXgTwIIAAAHBAAAQAgGgACGaaDNNDLxdyRThQkHgTwIIQlpoOTFBWSZTWS63GtcAAAFBgAAQAACEgCAAIZpoM00HPF3JFOFCQLrca1w="

func TestFilesAsPeopleSaveThem(t *testing.T) {
	bzip2, err := base64.StdEncoding.DecodeString(twoBzip2Streams)
	must(t, err)
	f := start(t, Config{}, map[string]string{
		"bom/1": "\xEF\xBB\xBF1,a\n", "bom/2.gz": compressed(t, general.FileGzip, "\xEF\xBB\xBF2,b\n"), "bom/3": "\xEF\xBB\xBF",
		"crlf/1": "id\r\n1", "crlf/2": "", "crlf/3": "id", "crlf/4": "id\r\n2\r\n3",
		"A.CSV.GZ":  compressed(t, general.FileGzip, "one\n") + compressed(t, general.FileGzip, "two\n"),
		"a.Zst":     compressed(t, general.FileZstd, "one\n") + compressed(t, general.FileZstd, "two\n"),
		"a.BZ2":     string(bzip2),
		"März 2025": "spaced\n", "my data/été.csv": "deep\n", "report[1].csv": "bracket\n", "100%.csv": "percent\n",
		"wide.csv": "\xFF\xFE1\x00,\x00a\x00\n\x00", "mac.csv": "id\r1\r2\r", "latin1.csv": "\xFF\xFE,a\n",
		"dirs/1": "id\tdir\\\n1\ta\\\n", "dirs/2": "id\tdir\\\n2\tb\\", "dirs/3": "id\tdir\\\n3\tc\n",
	})
	f.wantLoad("/bom", asCSV, "1,a\n2,b\n")
	f.wantLoad("/crlf/", withHeader, "1\r\n2\r\n3")
	f.wantLoad("/crlf/2", nil, "")
	for _, name := range []string{"/A.CSV.GZ", "/a.Zst", "/a.BZ2"} {
		f.wantLoad(name, nil, "one\ntwo\n")
	}
	f.wantLoad("/M%C3%A4rz 2025", nil, "spaced\n")
	f.wantLoad("/my data/*.csv", nil, "deep\n")
	f.wantLoad("/my?data/?t?.csv /report[1].csv 100%.csv", nil, "deep\nbracket\npercent\n")
	f.wantLoadError("/wide.csv", asCSV, "gpfdist error - ", f.path("wide.csv"), "UTF-16", "iconv")
	f.wantLoad("/latin1.csv", asCSV, "\xFF\xFE,a\n")
	f.wantLoad("/dirs", segment.Headers{"X-GP-CSVOPT": "m0x92q0n0h1"}, "1\ta\\\n2\tb\\\n3\tc\n")
	f.wantLoad("/mac.csv", withHeader, "1\r2\r")
	f.wantLoadError("/mac.csv", segment.Headers{"X-GP-CSVOPT": "m1x34q34n1h1"}, f.path("mac.csv"), "NEWLINE 'CR'")
}

func TestPaths(t *testing.T) {
	var log strings.Builder
	f := start(t, Config{Dir: t.TempDir() + "/odd [name] *", Log: slog.New(slog.NewTextHandler(&log, nil))}, map[string]string{
		"b1": "b1\n", "a2": "a2\n", "a1": "a1\n", "ax": "ax\n", ".a3": "hidden\n", "d1/x": "d1\n", "d2/x": "d2\n", "d2/.x": "hidden\n",
		"nested/in/x": "", "old.Z": "", "old.zip": "", "old.LZO": "", "\r\nX-GP-PROTO:1.zip": "",
	})
	must(t, os.Mkdir(f.path("empty"), 0o700))
	for path, want := range map[string]string{
		"/a*": "a1 a2 ax", "/*3 ": "", "/?1/x": "d1", "/[ab]1": "a1 b1", "/a[!1]": "a2 ax", "/a[[:digit:]]": "a1 a2", "/.a*": "hidden",
		"//b1 /a1": "b1 a1", "/d*": "d1 d2", "/*/x": "d1 d2", "/a[]1]": "a1",
	} {
		if want == "" {
			f.wantLoadError(path, nil, "404 file not found")
		} else {
			f.wantLoad(path, nil, strings.ReplaceAll(want, " ", "\n")+"\n")
		}
	}
	for path, want := range map[string]string{
		"/a1 nope": "404 file not found", "/nope/*": "404 file not found", `/\/nope`: "404 file not found", "/empty": "404 No matching file(s) found",
		"/nested": "403 Reading a directory is forbidden.", "/a1 d1": "403 Reading a directory is forbidden.",
	} {
		wantText(t, fmt.Sprint(f.get(path, path, 0, nil).Err()), want)
	}
	for _, name := range []string{"old.Z", "old.zip", "old.LZO"} {
		f.wantLoadError("/"+name, nil, "415 Unsupported File Type: "+name)
	}
	f.wantLoadError("/%0D%0A*", nil, "415 Unsupported File Type:   X-GP-PROTO:1.zip")
	wantError(t, f.stop(), "canceled")
	if !strings.Contains(log.String(), "file not found: "+f.path("nope")) {
		t.Errorf("the log is\n%s", &log)
	}
}

func TestNothingOutsideIsReachable(t *testing.T) {
	outside, dir := t.TempDir(), t.TempDir()
	writeFile(t, outside+"/secret", "secret\n")
	writeFile(t, dir+"/inside", "inside\n")
	for link, target := range map[string]string{
		"file": outside + "/secret", "folder": outside, "dangling": outside + "/new", "absolute": dir + "/inside", "relative": "inside", "loop": "loop",
	} {
		must(t, os.Symlink(target, dir+"/"+link))
	}
	f := start(t, Config{Dir: dir}, nil)
	for _, path := range []string{"/file", "/fil?", "/folder", "/folder/secret", "/folder/*", "/folder/absent", "/dangling", "/inside file"} {
		_, err := f.load(path, nil)
		wantError(t, err, "403", "--follow-symlinks")
	}
	for _, path := range []string{"/file", "/folder/new", "/dangling"} {
		wantError(t, f.writer(path, path, 0).begin(), "403")
	}
	if entries, err := os.ReadDir(outside); err != nil || len(entries) != 1 {
		t.Errorf("the folder outside holds %v, %v", entries, err)
	}
	f.wantLoadError("/%2e%2e/x", nil, "400 invalid request due to relative path")
	f.wantLoadError("/"+outside+"/secret", nil, "404")
	f.wantLoadError("/loop", nil, "404 file open failure loop", "links")
	f.wantLoad("/absolute relative", nil, "inside\ninside\n")

	start(t, Config{Dir: dir, FollowSymlinks: true}, nil).wantLoad("/file folder/*", nil, "secret\nsecret\n")
	start(t, Config{Dir: dir, Files: outside + "/s* inside"}, nil).wantLoad("/anything", nil, "secret\ninside\n")
}

func TestDamagedInputFailsEveryReader(t *testing.T) {
	rows := numbered(100_000)
	for _, format := range []general.FileFormat{general.FileGzip, general.FileZstd} {
		whole, name := compressed(t, format, rows), "a"+string(format)
		f := start(t, Config{}, map[string]string{name: whole[:len(whole)-len(whole)/10], "junk-" + name: whole + "junk", "none-" + name: ""})
		for _, reply := range []*segment.Reply{f.get("/"+name, "scan", 0, nil), f.get("/"+name, "scan", 1, nil)} {
			blocks, err := reply.ReadAll()
			wantError(t, err, "cannot read file - "+f.path(name), "cut short")
			if got := joined(blocks); got != "" && !strings.HasSuffix(got, "\n") {
				t.Errorf("part of a row was sent: %q", got[len(got)-20:])
			}
		}
		wantError(t, f.get("/"+name, "scan", 2, nil).Err(), "500 session error", "cut short")
		f.wantLoadError("/junk-"+name, nil, f.path("junk-"+name))

		f.wantLoadError("/none-"+name, asProtocol0, "500 cannot read file", "cut short")
		f.wantLoadError("/"+name, asProtocol0, "connection reset")
	}
}

func TestLateSegmentGetsNoRows(t *testing.T) {
	f := start(t, Config{}, map[string]string{"a": "1\n", "b": "2\n"})
	for i, c := range []struct{ path, scan, want string }{{"/a", "x", "1\n"}, {"/a", "x", ""}, {"//a", "x", ""}, {"/b", "x", "2\n"}, {"/a", "y", "1\n"}} {
		blocks, err := f.get(c.path, c.scan, i, nil).ReadAll()
		must(t, err)
		wantText(t, joined(blocks), c.want)
	}
	for range 2 {
		f.wantLoad("/a", segment.Headers{"X-GP-XID": "", "X-GP-CID": "", "X-GP-SN": "", "X-GP-SEGMENT-ID": ""}, "1\n")
	}
}

func TestSessionsAreForgotten(t *testing.T) {
	f := start(t, Config{Keep: 10 * time.Millisecond}, map[string]string{"a": "1\n"})
	f.wantLoad("/a", nil, "1\n")
	f.wantLoadError("/absent", nil, "404")
	must(t, f.writer("/out", "scan", 0).begin())
	must(t, f.writer("/out", "scan", 0).done())
	eventually(t, "no session was left", func() bool {
		f.sessions.mu.Lock()
		defer f.sessions.mu.Unlock()
		return len(f.sessions.byKey) == 0
	})
}

func TestBlocksSayWhereTheyAreFrom(t *testing.T) {
	name := strings.Repeat("é", 100) + "/" + strings.Repeat("é", 100)
	content := "head\n" + strings.Repeat("\"two\nlines\"\n", 50_000)
	f := start(t, Config{}, map[string]string{name: content})
	blocks, err := f.get("/"+name, "scan", 0, withHeader).ReadAll()
	must(t, err)
	if len(blocks) < 2 {
		t.Fatalf("%d blocks", len(blocks))
	}
	for _, b := range blocks {
		if want := 2 + (b.Offset-5)/12; b.Line != want || !strings.HasPrefix(f.path(name), b.File) || len(b.File) < 254 {
			t.Errorf("the block at %d is line %d of %q, want line %d", b.Offset, b.Line, b.File, want)
		}
	}
}

// noise returns a row that zstd cannot shrink.
func noise(length int) string {
	row := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(row)
	return strings.NewReplacer("\n", "n", "\r", "r").Replace(string(row[:length-1])) + "\n"
}

func TestZstdStaysWithinASegmentsLimits(t *testing.T) {
	text := numbered(20_000)
	odd := "x\n" + noise(maxZstdBlock) + noise(maxZstdBlock+1) + noise(2*longRowWindow) + noise(300_000) + strings.Repeat("z", 200_000) + "\n"
	sizes := map[Level]uint64{}
	for _, level := range []Level{Auto, 1, 2, 3, 4, 5, 6, 7, 8, 9} {
		f := start(t, Config{Level: level}, map[string]string{"text": text, "odd": odd, "tiny": "x"})
		f.wantLoad("/text", withZstd, text)
		sizes[level] = f.stats.bytesSent.Value()
		f.wantLoad("/odd tiny", withZstd, odd+"x")
	}
	if sizes[1] > uint64(len(text))/2 || sizes[1] != sizes[3] || sizes[4] != sizes[5] || sizes[6] != sizes[9] || sizes[3] == sizes[4] || sizes[5] == sizes[6] {
		t.Errorf("of %d bytes the levels make %v", len(text), sizes)
	}
}

func TestZstdNeedsBothSides(t *testing.T) {
	contents := map[string]string{"a": "1\n"}
	plain, zstd := start(t, Config{}, contents), start(t, Config{Level: 3}, contents)
	for i, c := range []struct {
		server        *fixture
		offer, speaks string
		want          string
	}{{zstd, "1", "1", "1"}, {zstd, "0", "1", ""}, {zstd, "", "1", ""}, {zstd, "1", "0", ""}, {plain, "1", "1", ""}} {
		reply := c.server.get("/a", fmt.Sprint(i), 0, segment.Headers{"X-GP-ZSTD": c.offer, "X-GP-PROTO": c.speaks})
		blocks, err := reply.ReadAll()
		must(t, err)
		wantText(t, reply.Headers["X-GP-ZSTD"]+" "+joined(blocks), c.want+" 1\n")
	}
}

func TestLongRows(t *testing.T) {
	rows := "short\n\"" + strings.Repeat("ten bytes\n", 1<<20) + "\"\nshort\n"
	f := start(t, Config{Level: 1, MultilineRows: true}, map[string]string{"a": rows})
	f.wantLoad("/a", asCSV, rows)
	f.wantLoad("/a", segment.Headers{"X-GP-CSVOPT": segment.CSV, "X-GP-ZSTD": "1"}, rows)
	start(t, Config{Dir: f.config.Dir, MaxRow: 1 << 20}, nil).wantLoadError("/a", asCSV,
		"line too long in file "+f.path("a")+" near (6 bytes)", "1048576", "-m")
}

func TestStrayQuotesFailTheScan(t *testing.T) {
	rows := numbered(20_000)
	one := strings.Replace(rows, "\n99|row", "\n99|5\" row", 1)
	two, page := one+"6\" row\n", "1|\""+rows+"\"\n"
	f := start(t, Config{Level: 3}, map[string]string{"one": one, "two": two, "page": page})
	allowing, long := start(t, Config{Dir: f.config.Dir, MultilineRows: true}, nil), start(t, Config{Dir: f.config.Dir, MaxRow: 1 << 20}, nil)
	for _, server := range []*fixture{f, allowing, long} {
		server.wantLoadError("/one", asCSV, f.path("one"), "quote on line 100 is never closed")
	}
	f.wantLoadError("/two", segment.Headers{"X-GP-CSVOPT": segment.CSV, "X-GP-ZSTD": "1"}, "quote on line 100", "--multiline-rows")
	long.wantLoadError("/two", asCSV, "quote on line 100", "--multiline-rows")
	allowing.wantLoad("/two", asCSV, two)
	f.wantLoadError("/page", asCSV, "row on line 1 has 20001 lines", "--multiline-rows")
	long.wantLoad("/page", asCSV, page)
}

// A segment hands a custom formatter 65,536 bytes of a block at a time.
func TestFormattersGetWholeRows(t *testing.T) {
	var short strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&short, "%06d表表表表表\n", i)
	}
	rows := short.String() + strings.Repeat("表", 30_000) + "\n" + short.String()
	f := start(t, Config{Level: 3}, map[string]string{"a": rows, "a.gz": compressed(t, general.FileGzip, rows)})
	for _, path := range []string{"/a", "/a.gz"} {
		for _, headers := range []segment.Headers{nil, withZstd} {
			blocks, err := f.get(path, fmt.Sprint(headers), 0, headers).ReadAll()
			must(t, err)
			wantText(t, joined(blocks), rows)
			for _, b := range blocks {
				if count := strings.Count(string(b.Rows), "\n"); b.Length > 65536 && count > 1 {
					t.Errorf("%s, %v: a block has %d rows in %d bytes", path, headers, count, b.Length)
				}
			}
		}
	}
}

func TestPipeIsReadAsItIsWritten(t *testing.T) {
	f := start(t, Config{}, map[string]string{"file": "other\n"})
	f.makePipe("p1")
	f.makePipe("p2")
	reply := f.get("/p?", "scan", 0, nil)
	f.wantLoad("/file", nil, "other\n")
	f.wantLoadError("/p1", nil, "404 Multiple reader to a pipe is forbidden.")

	for _, name := range []string{"p1", "p2"} {
		pipe, err := os.OpenFile(f.path(name), os.O_WRONLY, 0)
		must(t, err)
		_, err = pipe.WriteString("1\n2")
		must(t, err)
		block, err := reply.Next()
		must(t, err)
		wantText(t, string(block.Rows), "1\n")
		must(t, pipe.Close())
		block, err = reply.Next()
		must(t, err)
		wantText(t, string(block.Rows), map[string]string{"p1": "2\n", "p2": "2"}[name])
	}
	if _, err := reply.Next(); err != io.EOF { //nolint:errorlint // only the bare value is a clean end
		t.Error(err)
	}
}

func TestCancelledQueryFreesItsPipe(t *testing.T) {
	f := start(t, Config{}, nil)
	f.makePipe("p")
	conn := f.dial()
	_, err := segment.Send(conn, segment.Request("GET", "/p", "scan", 0, nil))
	must(t, err)
	must(t, conn.Close())
	f.awaitNoOpenSession()

	reply := f.get("/p", "again", 0, nil)
	must(t, os.WriteFile(f.path("p"), []byte("1\n"), 0))
	blocks, err := reply.ReadAll()
	must(t, err)
	wantText(t, joined(blocks), "1\n")
}

func TestStalledSegmentStallsNoOther(t *testing.T) {
	rows := strings.Repeat(numbered(10_000), 100)
	f := start(t, Config{}, map[string]string{"a": rows})
	stalled := f.get("/a", "scan", 0, nil)
	first, err := f.get("/a", "scan", 1, nil).ReadAll()
	must(t, err)
	second, err := stalled.ReadAll()
	must(t, err)
	if len(first) == 0 || len(joined(first))+len(joined(second)) != len(rows) {
		t.Errorf("the segments got %d and %d of %d bytes", len(joined(first)), len(joined(second)), len(rows))
	}

	// With LIMIT, all may leave before the end.
	conn := f.dial()
	_, err = segment.Send(conn, segment.Request("GET", "/a", "limit", 0, nil))
	must(t, err)
	must(t, conn.Close())
	f.awaitNoOpenSession()
	late, err := f.get("/a", "limit", 1, nil).ReadAll()
	must(t, err)
	wantText(t, joined(late), "")
}

func TestStopFailsUnfinishedReads(t *testing.T) {
	f := start(t, Config{}, nil)
	f.makePipe("p1")
	f.makePipe("p2")
	framed, bare := f.get("/p1", "a", 0, nil), f.get("/p2", "b", 0, asProtocol0)
	wantError(t, f.stop(), "canceled")
	if _, err := framed.ReadAll(); err == nil {
		t.Error("the rows seemed to end")
	}
	_, err := bare.ReadAll()
	wantError(t, err, syscall.ECONNRESET.Error())
}
