// Package sqlname reads and writes qualified names as SQL spells them, such as
// shop.public.orders and "My Db".public."a.b".
package sqlname

import (
	"errors"
	"fmt"
	"strings"
)

// A Name is the parts of a qualified name, as the catalogs hold them.
type Name []string

// Parse splits text at the dots that are outside double quotes. As in SQL, a
// part without quotes has its ASCII letters folded to lower case. Unlike in
// SQL, it may be a keyword or hold any character but a dot and a quote.
func Parse(text string) (Name, error) {
	var name Name
	for rest := text; ; rest = rest[1:] {
		part, after, err := cutPart(rest)
		if err != nil {
			return nil, fmt.Errorf("%q is not a name: %w", text, err)
		}
		name, rest = append(name, part), after
		if rest == "" {
			return name, nil
		}
	}
}

// cutPart returns the first part of text, and what follows, from its dot on.
func cutPart(text string) (part, rest string, err error) {
	end := strings.IndexAny(text+".", `."`)
	part, rest = lowerASCII(text[:end]), text[end:]
	for quoted := end == 0; quoted && strings.HasPrefix(rest, `"`); {
		var piece string
		if piece, rest, quoted = strings.Cut(rest[1:], `"`); !quoted {
			return "", "", errors.New("a double quote is not closed")
		}
		if part += piece; strings.HasPrefix(rest, `"`) {
			part += `"`
		}
	}
	switch {
	case rest != "" && rest[0] != '.':
		return "", "", errors.New("double quotes must go around a whole part")
	case part == "":
		return "", "", errors.New("a part is empty")
	case strings.Contains(part, "\x00"):
		return "", "", errors.New("it holds a zero byte")
	}
	return part, rest, nil
}

// lowerASCII leaves all other bytes alone: a name need not be UTF-8.
func lowerASCII(text string) string {
	b := []byte(text)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c - 'A' + 'a'
		}
	}
	return string(b)
}

// String returns the name for people and for Parse, with quotes only around
// the parts that need them. Keywords get none: for a statement, use SQL.
func (n Name) String() string {
	return n.join(func(part string) bool {
		return strings.Trim(part, "abcdefghijklmnopqrstuvwxyz_0123456789") != "" || strings.IndexAny(part, "0123456789") == 0
	})
}

// SQL returns the name with every part in quotes.
func (n Name) SQL() string { return n.join(func(string) bool { return true }) }

func (n Name) join(needsQuotes func(part string) bool) string {
	parts := make([]string, len(n))
	for i, part := range n {
		if parts[i] = part; needsQuotes(part) {
			parts[i] = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
		}
	}
	return strings.Join(parts, ".")
}
