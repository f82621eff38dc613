package gpfdist

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/gpfdist/segment"
)

// writer is a segment with rows for a writable table. It may run in a goroutine of its own.
type writer struct {
	f          *fixture
	path, scan string
	id         int
	headers    segment.Headers
	sequence   int
	reply      *segment.Reply // the latest
}

func (f *fixture) writer(path, scan string, id int) *writer {
	return &writer{f: f, path: path, scan: scan, id: id, headers: segment.Headers{}}
}

func (w *writer) request(body string, more segment.Headers) string {
	headers := segment.Headers{"X-GP-SEQ": strconv.Itoa(w.sequence), "Content-Length": strconv.Itoa(len(body))}
	maps.Copy(headers, w.headers)
	maps.Copy(headers, more)
	return segment.Request("POST", w.path, w.scan, w.id, headers) + body
}

func (w *writer) post(body string, more segment.Headers) (err error) {
	conn := w.f.dial()
	defer conn.Close()
	if w.reply, err = segment.Send(conn, w.request(body, more)); err != nil {
		return err
	}
	return w.reply.Err()
}

func (w *writer) begin() error { return w.write("") }

func (w *writer) write(rows string) error {
	w.sequence++
	return w.post(rows, nil)
}

func (w *writer) done() error { return w.post("", segment.Headers{"X-GP-DONE": "1"}) }

// insert is a segment's whole part in a statement.
func (w *writer) insert(batches ...string) error {
	err := w.begin()
	for _, batch := range batches {
		if err == nil {
			err = w.write(batch)
		}
	}
	if err != nil {
		return err
	}
	return w.done()
}

func TestSegmentsAndStatementsShareAFile(t *testing.T) {
	for _, name := range []string{"out", "out.gz", "OUT.ZST", "out.lz4", "my data/out"} {
		f := start(t, Config{Sync: name == "out.gz"}, map[string]string{"my data/other": ""})
		var want []string
		var segments sync.WaitGroup
		errs := make([]error, 6)
		for i := range errs {
			var batches []string
			for batch := range 5 {
				batches = append(batches, strings.Repeat(fmt.Sprintln(i, batch, "and some more"), 5000))
			}
			want = append(want, batches...)
			segments.Go(func() { errs[i] = f.writer("/"+name, fmt.Sprint(i%2), i).insert(batches...) })
		}
		segments.Wait()
		must(t, cmp.Or(errs...))
		rows, err := f.load("/"+name, nil)
		must(t, err)
		wantText(t, strings.Join(slices.Sorted(slices.Values(cut(rows, len(want[0])))), ""), strings.Join(want, ""))
		if info, err := os.Stat(f.path(name)); err != nil || info.Mode() != 0o600 {
			t.Errorf("the file is %v, %v", info, err)
		}
	}
}

func cut(text string, size int) (pieces []string) {
	for piece := range slices.Chunk([]byte(text), size) {
		pieces = append(pieces, string(piece))
	}
	return pieces
}

// The connection breaks after each byte of each request, and the segment then sends that request again.
func TestRetriesWriteOnce(t *testing.T) {
	f := start(t, Config{}, map[string]string{"out": "old\n"})
	w := f.writer("/out", "scan", 0)
	breakAfter := func(part string) {
		conn := f.dial()
		_, err := io.WriteString(conn, part)
		must(t, err)
		must(t, conn.Close())
	}
	want := "old\n"
	for step := range 4 {
		var rows string
		var more segment.Headers
		switch w.sequence++; step {
		case 1, 2:
			rows = numbered(3 + step)
		case 3:
			w.sequence, more = w.sequence-1, segment.Headers{"X-GP-DONE": "1"}
		}
		request := w.request(rows, more)
		for n := range len(request) + 1 {
			breakAfter(request[:n])
		}
		must(t, w.post(rows, more))
		must(t, w.post(rows, more))
		eventually(t, "all copies were dealt with", func() bool { return f.stats.connections.Load() == 0 })
		want += rows
		wantText(t, f.file("out"), want)
	}
	if n := f.stats.retries.Value(); n != 4 {
		t.Errorf("%d retries were counted", n)
	}
}

func TestSimultaneousCopiesWriteOnce(t *testing.T) {
	f := start(t, Config{}, nil)
	rows := numbered(15_000) // slow to compress, which is done unlocked
	must(t, f.writer("/out.gz", "scan", 0).begin())
	var copies sync.WaitGroup
	errs := make([]error, 6)
	for i := range errs {
		w := f.writer("/out.gz", "scan", 0)
		w.sequence = 1
		copies.Go(func() { errs[i] = w.write(rows) })
	}
	copies.Wait()
	must(t, cmp.Or(errs...))
	f.wantLoad("/out.gz", nil, rows)
}

func TestWriteRefusals(t *testing.T) {
	f := start(t, Config{}, map[string]string{"a1": "", "a2": "", "folder/x": ""})
	for path, want := range map[string]string{
		"/a*": "404 More than 1 file found", "/x y": "404 More than 1 file found", "/x.bz2": "415", "/x.zip": "415", "/x.lzo": "415",
		"/folder": "404 file open failure folder: is a directory", "/absent/x": "404 file open failure absent/x",
	} {
		wantError(t, f.writer(path, path, 0).begin(), want)
	}

	w := f.writer("/out", "scan", 0)
	w.sequence = 1
	wantError(t, w.write("1\n"), "400 invalid request due to wrong sequence number")
	must(t, w.done())
	if _, err := os.Stat(f.path("out")); err == nil {
		t.Error("a refused request made a file")
	}
	w.sequence = 0
	must(t, w.begin())
	wantError(t, w.post("1\n", segment.Headers{"X-GP-SEQ": ""}), "400 invalid request due to missing sequence number")
	wantError(t, f.get("/out", "scan", 0, asProtocol0).Err(), "400 can't write to and read from")
	wantText(t, f.file("out"), "")
}

func TestWritesWithoutNumbers(t *testing.T) {
	f := start(t, Config{}, nil)
	w := f.writer("/out", "scan", -1)
	w.headers["X-GP-SEQ"] = ""
	must(t, w.insert("1\n", "1\n"))
	must(t, w.post("no newline", segment.Headers{"X-GP-XID": "", "X-GP-CID": "", "X-GP-SN": ""}))
	wantText(t, f.file("out"), "1\n1\nno newline")

	must(t, f.writer("/empty.gz", "scan", 0).insert())
	f.wantLoad("/empty.gz", nil, "")
}

func TestZstdOnWrites(t *testing.T) {
	w := start(t, Config{Level: 3}, nil).writer("/out", "scan", 0)
	w.headers["X-GP-ZSTD"] = "1"
	must(t, w.begin())
	wantText(t, w.reply.Headers["X-GP-ZSTD"], "")
	must(t, w.write("plain\n"))
	wantText(t, w.f.file("out"), "plain\n")

	f := start(t, Config{Level: 7, CompressWrites: true}, nil)
	w = f.writer("/out", "scan", 0)
	w.headers["X-GP-ZSTD"] = "1"
	must(t, w.begin())
	wantText(t, w.reply.Headers["X-GP-ZSTD"], "7")
	frame := compressed(t, general.FileZstd, numbered(1000))
	w.sequence = 2
	wantError(t, w.post(frame[:len(frame)-9], nil), "400 cannot decompress the rows for out")
	wantError(t, w.post("", segment.Headers{"Content-Length": "4294967226"}), "400", "without --compress-writes")
	must(t, w.post(frame, nil))
	must(t, f.writer("/out", "scan", 1).insert("plain\n"))
	wantText(t, f.file("out"), numbered(1000)+"plain\n")

	if !testing.Short() {
		wantError(t, w.write(strings.Repeat(compressed(t, general.FileZstd, strings.Repeat("\n", 1<<20)), 257)), "400", "longer than 268435456 bytes")
	}
}

func TestPausedStatementGoesOn(t *testing.T) {
	f := start(t, Config{}, nil)
	w := f.writer("/out", "scan", 0)
	must(t, w.begin())
	must(t, w.write("1\n"))
	f.passTime()
	f.awaitNoOpenSession()
	must(t, w.post("1\n", nil))
	must(t, w.write("2\n"))
	must(t, w.done())
	wantText(t, f.file("out"), "1\n2\n")
}

// drain reads a pipe to its end.
func drain(path string) <-chan string {
	result := make(chan string, 1)
	go func() {
		content, err := os.ReadFile(path)
		if err != nil {
			content = []byte(err.Error())
		}
		result <- string(content)
	}()
	return result
}

func TestOutputPipeWaitsForItsReaderAndForLateSegments(t *testing.T) {
	f := start(t, Config{CloseDelay: time.Hour}, map[string]string{"file": "other\n"})
	f.makePipe("p")
	rows := numbered(20_000)
	first, second := f.writer("/p", "scan", 0), f.writer("/p", "scan", 1)
	second.headers["X-GP-SEGMENT-COUNT"] = "2"
	result := make(chan error, 1)
	go func() { result <- first.insert(rows) }()
	eventually(t, "the request waited", func() bool { return f.stats.openSessions.Load() == 1 })
	f.wantLoad("/file", nil, "other\n")

	drained := drain(f.path("p"))
	must(t, <-result)
	must(t, second.insert("late\n"))
	wantText(t, <-drained, rows+"late\n")
}

func TestOutputPipeClosesAfterTheDelay(t *testing.T) {
	f := start(t, Config{CloseDelay: 20 * time.Millisecond}, nil)
	f.makePipe("p")
	drained := drain(f.path("p"))
	must(t, f.writer("/p", "scan", 0).insert("1\n"))
	wantText(t, <-drained, "1\n")
}

func TestAbandonedOutputPipeIsClosed(t *testing.T) {
	f := start(t, Config{}, nil)
	f.makePipe("p")
	drained, w := drain(f.path("p")), f.writer("/p", "scan", 0)
	must(t, w.begin())
	f.passTime()
	wantText(t, <-drained, "")
	wantError(t, w.write("1\n"), "500 session error: cannot write into file p", "raise -k")
}

func TestFailedWriteNeverReportsSuccess(t *testing.T) {
	f := start(t, Config{}, nil)
	f.makePipe("p")
	reader, err := os.OpenFile(f.path("p"), os.O_RDWR, 0)
	must(t, err)
	w, other := f.writer("/p", "scan", 0), f.writer("/p", "scan", 1)
	must(t, w.begin())
	must(t, other.begin())
	must(t, reader.Close())
	wantError(t, w.write("1\n"), "500 cannot write into file p: broken pipe")
	wantError(t, w.post("1\n", nil), "500 session error", "broken pipe")
	wantError(t, other.done(), "500 session error", "broken pipe")
}
