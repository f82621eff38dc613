// Package wire reads the requests of the gpfdist protocol and writes its replies.
//
// net/http can do neither: paths may hold malformed escapes, errors travel in the
// reason phrase, and segments match header names by case.
package wire

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pgcinch/pgcinch/internal/gpfdist/rows"
)

const (
	// MaxHead is the most that a request line and its headers may take.
	MaxHead = 16 << 10
	// MaxBody is the longest body, before and after decompression. Segments
	// buffer at most 128 MiB.
	MaxBody = 256 << 20
	// maxSegment is far above the size of any cluster.
	maxSegment = 1<<16 - 1

	statusPath = "/gpfdist/status"
)

// Request is the head of a request.
type Request struct {
	Head Head
	// Write is true for POST. Status is true for the status page, which has no other fields.
	Write, Status bool
	// Path is decoded, and has neither ".." nor a backslash.
	Path     string
	Protocol int
	// Scan names the transaction, command and scan. It is empty if the client named none.
	Scan string
	// Segment is -1, and Segments 0, where the client did not say.
	Segment, Segments int
	Format            rows.Format
	Transform         string
	Zstd              bool

	// Sequence is 0 if there is none.
	Sequence        int64
	Done            bool
	Length          int
	ExpectsContinue bool
}

// Head holds the headers by their names in upper case.
type Head map[string]string

// ReadRequest reads up to the body. What is wrong with a request is a *StatusError.
// A protocol other than -1 overrides the request's.
func ReadRequest(src *bufio.Reader, protocol int) (*Request, error) {
	budget := MaxHead
	line, err := readLine(src, &budget)
	if err != nil {
		return nil, err
	}
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' })
	if len(words) != 3 || words[0] != "GET" && words[0] != "POST" || !strings.HasPrefix(words[2], "HTTP/1.") {
		return nil, BadRequest("invalid request")
	}
	r := &Request{Write: words[0] == "POST"}
	if r.Head, err = readHead(src, &budget); err != nil {
		return nil, err
	}
	if err := r.setPath(words[1]); err != nil {
		return nil, err
	}
	if r.Status {
		return r, nil
	}
	for _, step := range []func() error{func() error { return r.setProtocol(protocol) }, r.setSender, r.setFormat, r.setBody} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func readLine(src *bufio.Reader, budget *int) (string, error) {
	var line []byte
	for {
		part, err := src.ReadSlice('\n')
		if *budget -= len(part); *budget < 0 {
			return "", BadRequest("forbidden: the request's head is longer than %d bytes", MaxHead)
		}
		if line = append(line, part...); !errors.Is(err, bufio.ErrBufferFull) {
			return string(bytes.TrimRight(line, "\r\n")), err
		}
	}
}

func readHead(src *bufio.Reader, budget *int) (Head, error) {
	head := Head{}
	for {
		line, err := readLine(src, budget)
		if err != nil || line == "" {
			return head, err
		}
		name, value, ok := strings.Cut(line, ":")
		name, value = strings.ToUpper(strings.TrimSpace(name)), strings.Trim(value, " \t")
		if old, repeated := head[name]; !ok || repeated && name == "CONTENT-LENGTH" && old != value {
			return nil, BadRequest("invalid request")
		}
		head[name] = value
	}
}

func (r *Request) setPath(target string) error {
	target, ok := dropBackslashes(target)
	if !ok {
		return BadRequest("invalid request")
	}
	r.Path, r.Transform, _ = strings.Cut(unescape(target), "#transform=")
	if name := r.Head["X-GP-TRANSFORM"]; name != "" {
		r.Transform = name
	}
	switch {
	case strings.Contains(r.Path, `\`):
		return BadRequest(`invalid request, escape character backslash '\' is not allowed.`)
	case strings.Contains(r.Path, ".."):
		return BadRequest("invalid request due to relative path")
	case strings.TrimSpace(r.Path) == "" || strings.Contains(r.Path, "\x00"):
		return BadRequest("invalid request (unable to set path)")
	}
	r.Status = r.Path == statusPath && !r.Write
	return nil
}

// dropBackslashes reads a target as the C server does, like a word of a shell:
// a backslash stands for the byte after it, and there must be one.
func dropBackslashes(target string) (_ string, ok bool) {
	var out []byte
	for i := 0; i < len(target); i++ {
		if target[i] == '\\' {
			if i++; i == len(target) {
				return "", false
			}
		}
		out = append(out, target[i])
	}
	return string(out), true
}

// unescape decodes %XX, and leaves malformed escapes alone.
func unescape(text string) string {
	var out []byte
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b == '%' && i+2 < len(text) {
			if value, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				b, i = byte(value), i+2
			}
		}
		out = append(out, b)
	}
	return string(out)
}

func (r *Request) setProtocol(override int) error {
	switch text, ok := r.Head["X-GP-PROTO"]; {
	case override >= 0:
		r.Protocol = override
	case !ok:
		return BadRequest("invalid request (no gp-proto)")
	case text == "1":
		r.Protocol = 1
	case text != "0":
		return BadRequest("invalid request (invalid gp-proto)")
	}
	zstd, err := r.Head.number("X-GP-ZSTD", 0, 0, 1<<31-1)
	r.Zstd = zstd != 0
	return err
}

func (r *Request) setSender() (err error) {
	var ids []string
	for _, name := range []string{"X-GP-XID", "X-GP-CID", "X-GP-SN"} {
		if id, ok := r.Head[name]; ok {
			ids = append(ids, id)
		}
	}
	if len(ids)%3 != 0 {
		return BadRequest("invalid request (missing X-GP-* header)")
	}
	r.Scan = strings.Join(ids, "\n")
	if r.Segment, err = r.Head.number("X-GP-SEGMENT-ID", -1, -1, maxSegment); err != nil {
		return err
	}
	r.Segments, err = r.Head.number("X-GP-SEGMENT-COUNT", 0, -1, maxSegment)
	return err
}

func (h Head) number(name string, absent, lowest, highest int) (int, error) {
	text, ok := h[name]
	if !ok {
		return absent, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < lowest || n > highest {
		return 0, BadRequest("invalid request (%s is not a number from %d to %d)", name, lowest, highest)
	}
	return n, nil
}

func (r *Request) setFormat() error {
	delimiter, err := hex.DecodeString(r.Head["X-GP-LINE-DELIM-STR"])
	if err != nil {
		return BadRequest("invalid EOL encoding")
	}
	if length, err := r.Head.number("X-GP-LINE-DELIM-LENGTH", -1, -1, MaxHead); err != nil || length > 0 && length != len(delimiter) {
		return BadRequest("invalid EOL length")
	}
	if options := r.Head["X-GP-CSVOPT"]; options != "" && !r.Write {
		var ok bool
		if r.Format, ok = parseOptions(options); !ok {
			return BadRequest("bad request, csvopt doesn't match the format")
		}
	}
	if !r.Format.CSV && len(delimiter) > 0 {
		r.Format.Terminator = string(delimiter)
	}
	return nil
}

// parseOptions reads X-GP-CSVOPT. Newer segments pad its numbers with spaces.
// Older ones put h before n, or have no n.
func parseOptions(text string) (f rows.Format, ok bool) {
	var csv, eol, header uint8
	scan := func(layout string, last ...any) bool {
		_, err := fmt.Sscanf(strings.ReplaceAll(text, " ", "")+";", "m%dx%dq%d"+layout+";", append([]any{&csv, &f.Escape, &f.Quote}, last...)...)
		return err == nil
	}
	if !scan("n%dh%d", &eol, &header) && !scan("h%dn%d", &header, &eol) && !scan("h%d", &header) || csv > 1 || eol > 3 || header > 1 {
		return f, false
	}
	f.CSV, f.Header, f.Terminator = csv == 1, header == 1, [...]string{"", "\n", "\r", "\r\n"}[eol]
	return f, !f.CSV || !bytes.ContainsAny([]byte{f.Quote, f.Escape}, "\r\n")
}

func (r *Request) setBody() (err error) {
	if !r.Write {
		return nil
	}
	_, r.Done = r.Head["X-GP-DONE"]
	r.ExpectsContinue = strings.EqualFold(r.Head["EXPECT"], "100-continue")
	if text, ok := r.Head["X-GP-SEQ"]; ok && !r.Done {
		if r.Sequence, err = strconv.ParseInt(text, 10, 64); err != nil || r.Sequence < 1 {
			return BadRequest("invalid sequence number")
		}
	}
	if _, ok := r.Head["TRANSFER-ENCODING"]; ok {
		return BadRequest("invalid request (a body needs Content-Length, not Transfer-Encoding)")
	}
	if r.Length, err = r.Head.number("CONTENT-LENGTH", 0, 0, MaxBody); err != nil && r.Zstd {
		return BadRequest("%v; some segments send such a length for rows that zstd cannot shrink: run gpfdist without --compress-writes", err)
	}
	return err
}
