package replication

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// ErrNotConnInfo means that Server.ConnInfo is a bare word, such as a database's name.
var ErrNotConnInfo = errors.New("this is not a connection string")

// parseConnInfo reads keywords or a URL. The driver's parser cannot serve, because it
// does not tell what it read. Errors quote no value, since any may be a password.
func parseConnInfo(text string) (settings, error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("the connection string has a zero byte")
	}
	for _, scheme := range []string{"postgresql://", "postgres://"} {
		if rest, ok := strings.CutPrefix(text, scheme); ok {
			return parseURL(rest)
		}
	}
	if strings.TrimSpace(text) != "" && !strings.Contains(text, "=") {
		return nil, ErrNotConnInfo
	}
	return parseKeywords(text)
}

func parseKeywords(text string) (settings, error) {
	pair := regexp.MustCompile(`(?s)^\s*([^\s=]+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^'\s\\]|\\.)(?:[^\s\\]|\\.)*)|$)`)
	escape := regexp.MustCompile(`(?s)\\(.)`)
	s := settings{}
	for rest := text; strings.TrimSpace(rest) != ""; {
		match := pair.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("the connection string lacks an = or a closing quote after its first %d bytes; put a value with spaces in single quotes", len(text)-len(rest))
		}
		if err := s.set(match[1], escape.ReplaceAllString(match[2]+match[3], "$1")); err != nil {
			return nil, err
		}
		rest = rest[len(match[0]):]
	}
	return s, nil
}

// parseURL reads [user[:password]@][host[:port],...][/dbname][?keyword=value&...].
// net/url does not take a list of hosts.
func parseURL(text string) (settings, error) {
	var user, password string
	if at := strings.IndexAny(text, "@/"); at >= 0 && text[at] == '@' {
		user, password, _ = strings.Cut(text[:at], ":")
		text = text[at+1:]
	}
	text, query, _ := strings.Cut(text, "?")
	addresses, dbname, _ := strings.Cut(text, "/")
	var hosts, ports []string
	for address := range strings.SplitSeq(addresses, ",") {
		host, port, _ := strings.Cut(address, ":")
		if ipv6, rest, ok := strings.Cut(address, "]"); ok && address[0] == '[' {
			host, port = ipv6[1:], strings.TrimPrefix(rest, ":")
		}
		hosts, ports = append(hosts, host), append(ports, port)
	}
	var pairs [][2]string
	for _, pair := range [][2]string{
		{"user", user}, {"password", password}, {"host", strings.Join(hosts, ",")}, {"port", strings.Join(ports, ",")}, {"dbname", dbname},
	} {
		if pair[1] != "" {
			pairs = append(pairs, pair)
		}
	}
	for parameter := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		if parameter == "ssl=true" { // JDBC's spelling
			parameter = "sslmode=require"
		}
		name, value, ok := strings.Cut(parameter, "=")
		if !ok {
			return nil, errors.New("a parameter of the connection URL lacks its =")
		}
		pairs = append(pairs, [2]string{name, value})
	}
	s := settings{}
	for _, pair := range pairs {
		name, nameErr := url.PathUnescape(pair[0])
		value, err := url.PathUnescape(pair[1])
		if nameErr != nil || err != nil || strings.ContainsRune(value, 0) {
			return nil, fmt.Errorf("the connection URL has a bad %% escape in its %s; write %% itself as %%25", pair[0])
		}
		if err := s.set(name, value); err != nil {
			return nil, err
		}
	}
	return s, nil
}
