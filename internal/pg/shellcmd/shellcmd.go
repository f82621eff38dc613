// Package shellcmd writes the shell commands that a PostgreSQL server runs, and
// quotes them for its configuration files.
package shellcmd

import (
	"fmt"
	"strings"
	"unicode"
)

// The server takes any status from 1 to 125 for the end of WAL, and promotes. The
// guard lets three statuses through: success, "absent" and death by SIGTERM, which
// means shutdown. The trap turns every other ending into 200, even the shell's own
// status 2 when it cannot fork.
const (
	guardStart = `trap "exit 200" EXIT; `
	guardEnd   = `; s=$?; case $s in 0|1|143) trap - EXIT; exit $s; esac`
)

// RestoreCommand returns a restore_command that runs program with args, and then
// the file's name and destination. Recovery ends only if program exits with
// status 1; any other failure stops the server.
func RestoreCommand(program string, args ...string) string {
	return guarded(nil, program, args)
}

// RestoreCommandAfter is RestoreCommand with the variables that a file of Exports sets. The file lies in the
// data directory. A copy of the cluster that lacks it has to have them from its own environment.
func RestoreCommandAfter(file, program string, args ...string) string {
	file = Quote("./" + file)
	return guarded([]string{"[ ! -e", file, "] || .", file + ";"}, program, args)
}

// Exports returns a script that sets variables, which are given as NAME=value.
func Exports(variables []string) (script string) {
	for _, variable := range variables {
		script += "export " + Quote(variable) + "\n"
	}
	return script
}

func guarded(words []string, program string, args []string) string {
	return guardStart + commandLine(words, program, args) + " %f %p" + guardEnd
}

// ArchiveCommand returns an archive_command that runs program with args, and then the file's path.
func ArchiveCommand(program string, args ...string) string {
	return commandLine(nil, program, args) + " %p"
}

// commandLine begins with words, which are quoted already.
func commandLine(words []string, program string, args []string) string {
	for _, word := range append([]string{program}, args...) {
		words = append(words, Quote(word))
	}
	return strings.ReplaceAll(strings.Join(words, " "), "%", "%%")
}

// plainCharacters mean nothing to a shell. "=" is not one: it could make the first word an assignment.
const plainCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@"

// Quote returns a word as a shell has to be given it.
func Quote(word string) string {
	if word != "" && strings.Trim(word, plainCharacters) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// QuoteSetting returns value as a string for postgresql.conf, with its quotes.
func QuoteSetting(value string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(value) + "'"
}

// Line returns a command for a person to paste. A word with bytes that a terminal would not show is spelt
// in octal for printf, which every shell has. Such a word must not end with a newline, or begin with a dash.
func Line(words ...string) string {
	isHidden := func(c rune) bool { return !unicode.IsPrint(c) || c == unicode.ReplacementChar }
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = Quote(word); !strings.ContainsFunc(word, isHidden) {
			continue
		}
		var format []byte
		for _, c := range []byte(word) {
			if c < ' ' || c > '~' || strings.IndexByte(`%\'!`, c) >= 0 {
				format = fmt.Appendf(format, `\%03o`, c)
			} else {
				format = append(format, c)
			}
		}
		quoted[i] = `"$(printf '` + string(format) + `')"`
	}
	return strings.Join(quoted, " ")
}
