package gpfdist

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
)

// exchange is one recorded connection.
type exchange struct {
	request string
	reply   *segment.Reply
}

func readTranscript(t *testing.T, dir string) (exchanges []exchange) {
	t.Helper()
	paths, err := filepath.Glob(dir + "/*.request")
	must(t, err)
	for _, path := range paths {
		request, err := os.ReadFile(path)
		must(t, err)
		response, err := os.ReadFile(strings.TrimSuffix(path, "request") + "response")
		must(t, err)
		reply, err := segment.ReadReply(bytes.NewReader(response))
		must(t, err)
		exchanges = append(exchanges, exchange{string(request), reply})
	}
	return exchanges
}

func TestTranscripts(t *testing.T) {
	cases, err := filepath.Glob("testdata/transcripts/*/case.txt")
	if err != nil || len(cases) != 12 {
		t.Fatal(cases, err)
	}
	for _, description := range cases {
		dir := filepath.Dir(description)
		t.Run(filepath.Base(dir), func(t *testing.T) { replay(t, dir) })
	}
}

func replay(t *testing.T, dir string) {
	// The C server's default -m, and what its --compress means.
	config := Config{Dir: t.TempDir(), MaxRow: 32 << 10}
	if strings.HasSuffix(dir, "zstd") {
		config.Level, config.CompressWrites = 1, true
	}
	if _, err := os.Stat(dir + "/input"); err == nil {
		must(t, os.CopyFS(config.Dir, os.DirFS(dir+"/input")))
	}
	f := start(t, config, nil)

	// Which segment gets a block is a matter of timing, so rows are compared for the whole scan.
	var gotRows, wantRows string
	for _, recorded := range readTranscript(t, dir) {
		conn := f.dial()
		got, err := segment.Send(conn, recorded.request)
		must(t, err)
		compareHeads(t, recorded, got)
		gotBlocks, gotErr := got.ReadAll()
		wantBlocks, wantErr := recorded.reply.ReadAll()
		if wantErr != nil {
			wantError(t, gotErr, strings.ReplaceAll(wantErr.Error(), "/srv/data", config.Dir))
		} else {
			must(t, gotErr)
		}
		gotText, wantText := joined(gotBlocks), joined(wantBlocks)
		if strings.HasPrefix(wantText, "requst_time ") {
			const stamp = len("requst_time 2026-01-31 12:00:00")
			gotText, wantText = gotText[:12]+gotText[stamp:], wantText[:12]+wantText[stamp:]
		}
		if len(wantBlocks) > 0 && len(gotBlocks) > 0 && gotRows == "" {
			if g, w := gotBlocks[0], wantBlocks[0]; w.Line > 0 && (g.Line != w.Line || filepath.Base(g.File) != filepath.Base(w.File)) {
				t.Errorf("the first block is line %d of %s, want line %d of %s", g.Line, g.File, w.Line, w.File)
			}
		}
		gotRows, wantRows = gotRows+gotText, wantRows+wantText
		must(t, conn.Close())
	}
	wantText(t, gotRows, strings.Replace(wantRows, "2|two3|three", "2|two\n3|three", 1)) // the C server fuses these
	if want, err := os.ReadFile(dir + "/output/out.txt"); err == nil {
		wantText(t, f.file("out.txt"), string(want))
	}
}

func compareHeads(t *testing.T, recorded exchange, got *segment.Reply) {
	t.Helper()
	want := recorded.reply
	reason := got.Reason
	if got.Code == 500 {
		reason, _, _ = strings.Cut(reason, ": ") // it goes on to name the cause
	}
	if got.Code != want.Code || reason != want.Reason || got.Continued != want.Continued {
		t.Errorf("got %d %s (continued: %t), want %d %s", got.Code, got.Reason, got.Continued, want.Code, want.Reason)
	}
	headers := maps.Clone(want.Headers)
	headers["X-GPFDIST-VERSION"] = "test"
	if want.Code == 200 && headers["Content-length"] == "0" {
		// A segment that comes after the last row gets an ordinary reply, with only the end marker.
		delete(headers, "Content-length")
		headers["X-GP-PROTO"] = "1"
	}
	if strings.HasPrefix(recorded.request, "POST") && !strings.Contains(recorded.request, "X-GP-SEQ: 1\r\n") {
		delete(headers, "X-GP-ZSTD") // each repeat makes a segment leak a compressor
	}
	if !maps.Equal(got.Headers, headers) {
		t.Errorf("got the headers %v, want %v", got.Headers, headers)
	}
}
