package cli

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

var (
	errBinaryOutput  = errors.New("binary data is not written to a terminal; redirect it, name a file with -o, or use -f")
	errTerminalInput = errors.New("compressed data is not read from a terminal; name a file")
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// printable keeps a file's name from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) || c == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

// textOnly lets a history file through to a terminal, but not a segment.
type textOnly struct{ terminal io.Writer }

func (t textOnly) Write(p []byte) (int, error) {
	if slices.ContainsFunc(p, func(c byte) bool { return c < ' ' && (c < '\t' || c > '\r') }) {
		return 0, errBinaryOutput
	}
	return t.terminal.Write(p)
}
