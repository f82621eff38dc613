package wire

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pgcinch/pgcinch/internal/gpfdist/rows"
)

func read(text string) (*Request, error) {
	return ReadRequest(bufio.NewReader(strings.NewReader(text)), -1)
}

func TestRefusals(t *testing.T) {
	const get, post = "GET /a HTTP/1.1\nX-GP-PROTO: 1\n", "POST /a HTTP/1.1\nX-GP-PROTO: 0\n"
	for head, want := range map[string]string{
		"PUT /a HTTP/1.1": "invalid request",
		"GET /a HTTP/2":   "invalid request",
		"GET /a":          "invalid request",
		get + "no colon":  "invalid request",
		get + "X: " + strings.Repeat("x", 20_000): "forbidden",
		"GET /a HTTP/1.0":                         "invalid request (no gp-proto)",
		"GET /a HTTP/1.0\nx-gp-proto: 2":          "invalid request (invalid gp-proto)",
		"GET /a.%2Eb HTTP/1.0":                    "invalid request due to relative path",
		"GET /a%5c HTTP/1.0":                      `invalid request, escape character backslash '\' is not allowed.`,
		`GET /\\/a HTTP/1.0`:                      `invalid request, escape character backslash '\' is not allowed.`,
		`GET /\.\./a HTTP/1.0`:                    "invalid request due to relative path",
		`GET /a\ HTTP/1.0`:                        "invalid request",
		"GET %20 HTTP/1.0":                        "invalid request (unable to set path)",
		"GET /a%00 HTTP/1.0":                      "invalid request (unable to set path)",
		get + "X-GP-XID: 1\nX-GP-SN: 1":           "invalid request (missing X-GP-* header)",
		get + "X-GP-SEGMENT-ID: -2":               "invalid request (X-GP-SEGMENT-ID is not a number from -1 to 65535)",
		get + "X-GP-LINE-DELIM-STR: 0":            "invalid EOL encoding",
		get + "X-GP-LINE-DELIM-LENGTH: 2":         "invalid EOL length",
		get + "X-GP-CSVOPT: csv":                  "bad request, csvopt doesn't match the format",
		get + "X-GP-CSVOPT: m1x34q34n4h0":         "bad request, csvopt doesn't match the format",
		get + "X-GP-CSVOPT: m1x34q10n0h0":         "bad request, csvopt doesn't match the format",
		post + "X-GP-SEQ: 0":                      "invalid sequence number",
		post + "Content-Length: 268435457":        "invalid request (CONTENT-LENGTH is not a number from 0 to 268435456)",
		post + "Transfer-Encoding: chunked":       "invalid request (a body needs Content-Length, not Transfer-Encoding)",

		post + "Content-Length: 1\nContent-Length: 2": "invalid request",
	} {
		_, err := read(head + "\n\n")
		refusal, ok := errors.AsType[*StatusError](err)
		if !ok || refusal.Code != 400 || strings.Split(refusal.Reason, ": ")[0] != want {
			t.Errorf("%.60q: got %v, want %s", head, err, want)
		}
	}
}

func TestFormats(t *testing.T) {
	for headers, want := range map[string]rows.Format{
		"X: y":                                             {},
		"X-GP-CSVOPT: m0x 92q  0n0h0":                      {Escape: '\\'},
		"X-GP-CSVOPT: m1x092q039n3h1":                      {CSV: true, Escape: '\\', Quote: '\'', Terminator: "\r\n", Header: true},
		"X-GP-CSVOPT: m1x34q34h1n2":                        {CSV: true, Escape: '"', Quote: '"', Terminator: "\r", Header: true},
		"X-GP-LINE-DELIM-STR: 7c7C":                        {Terminator: "||"},
		"X-GP-CSVOPT: m1x34q34h0\nX-GP-LINE-DELIM-STR: 7C": {CSV: true, Escape: '"', Quote: '"'},
	} {
		if r, err := read("GET /a HTTP/1.1\nX-GP-PROTO: 1\n" + headers + "\n\n"); err != nil || r.Format != want {
			t.Errorf("%q: got %+v, %v", headers, r, err)
		}
	}
}

func TestMalformedEscapesStay(t *testing.T) {
	r, err := ReadRequest(bufio.NewReader(strings.NewReader("GET /%zz%+1\\a+b?%2541%4%41 HTTP/1.1\r\n\r\n")), 1)
	if err != nil || r.Path != "/%zz%+1a+b?%41%4A" || r.Protocol != 1 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func FuzzReadRequest(f *testing.F) {
	recorded, err := filepath.Glob("../testdata/transcripts/*/0[13].request")
	if err != nil || len(recorded) == 0 {
		f.Fatal(recorded, err)
	}
	for _, path := range recorded {
		request, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(request))
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := read(text)
		if refusal, ok := errors.AsType[*StatusError](err); ok {
			if reply := refusal.Reply("v"); refusal.Code != 400 || strings.Count(reply, "\n") != 7 || !utf8.ValidString(reply) {
				t.Errorf("the reply is %q", reply)
			}
			return
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				t.Error(err)
			}
			return
		}
		if strings.Contains(r.Path, "..") || strings.ContainsAny(r.Path, "\\\x00") || r.Length < 0 || r.Length > MaxBody ||
			r.Sequence < 0 || r.Protocol&^1 != 0 || r.Format.CSV && len(r.Format.Terminator) > 2 {
			t.Errorf("accepted %+v", r)
		}
	})
}
