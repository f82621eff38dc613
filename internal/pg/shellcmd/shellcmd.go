// Package shellcmd writes the shell commands that a PostgreSQL server runs, and
// quotes them for its configuration files.
package shellcmd

import "strings"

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
	words := []string{quoteWord(program)}
	for _, arg := range args {
		words = append(words, quoteWord(arg))
	}
	return guardStart + strings.ReplaceAll(strings.Join(words, " "), "%", "%%") + " %f %p" + guardEnd
}

// plainCharacters mean nothing to a shell. "=" is not one: it could make the first word an assignment.
const plainCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@"

func quoteWord(word string) string {
	if word != "" && strings.Trim(word, plainCharacters) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// QuoteSetting returns value as a string for postgresql.conf, with its quotes.
func QuoteSetting(value string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(value) + "'"
}
