// Package pgconf reads the lines of postgresql.conf.
package pgconf

import (
	"regexp"
	"strings"
	"sync"
)

var settingLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*([\w.]+)\s*=?\s*(?:'((?:[^'\\]|\\.|'')*)'|([^\s#']+))`)
})

// ParseLine returns the setting or the include directive on a line, with its name in lower case.
func ParseLine(line string) (name, value string, ok bool) {
	match := settingLine().FindStringSubmatch(line)
	if match == nil {
		return "", "", false
	}
	return strings.ToLower(match[1]), strings.NewReplacer(`''`, `'`, `\'`, `'`, `\\`, `\`).Replace(match[2] + match[3]), true
}
