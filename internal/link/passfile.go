package link

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// libpq looks up a password by the host and port that it connects to, and under Run those are our
// socket's. So the program gets a copy of its password file, with the database's lines repeated for the socket.

// A passLine is a line of a password file. Its host is unescaped.
type passLine struct{ host, port, rest string }

func parsePassfile(content string) (lines []passLine) {
	fields, escape := regexp.MustCompile(`^((?:\\.|[^:\\#])+):([^:]+):(.*)`), regexp.MustCompile(`\\(.)`)
	for line := range strings.Lines(content) {
		if m := fields.FindStringSubmatch(line); m != nil {
			lines = append(lines, passLine{escape.ReplaceAllString(m[1], "$1"), m[2], m[3]})
		}
	}
	return lines
}

// copyPassfile returns the path of the copy in the socket's folder, or "" if none is needed.
func (c *Client) copyPassfile(folder string) (string, error) {
	home, _ := os.UserHomeDir() // without one, the default path is not found
	path := cmp.Or(os.Getenv("PGPASSFILE"), filepath.Join(home, ".pgpass"))
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o077 != 0 {
		return "", nil //nolint:nilerr // libpq ignores such a file too
	}
	content, err := os.ReadFile(path)
	lines := parsePassfile(string(content))
	if err != nil || !slices.ContainsFunc(lines, func(l passLine) bool { return l.host != "*" || l.port != "*" }) {
		return "", nil //nolint:nilerr // likewise
	}
	opener := c.current.Load()
	database := opener.describeDatabase()
	lines = slices.DeleteFunc(lines, func(l passLine) bool { return l.port != "*" && l.port != database.Port })
	hasLine := func(host string) bool {
		return slices.ContainsFunc(lines, func(l passLine) bool { return l.host == host })
	}
	hosts := append(opener.options.hostsOf(database), "*")
	host := hosts[slices.IndexFunc(hosts, func(host string) bool { return host == "*" || hasLine(host) })]
	if host == "*" && hasLine(database.Host) {
		c.Log.Warn("the password file has a line for the host that the link server names; set PGHOST to it, to allow its use", "host", database.Host)
	}
	var added strings.Builder
	for _, l := range lines {
		if l.host == host || l.host == "*" {
			added.WriteString(strings.NewReplacer(`\`, `\\`, ":", `\:`).Replace(folder) + ":" + postgresPort + ":" + l.rest + "\n")
		}
	}
	path = filepath.Join(folder, "pgpass")
	return path, os.WriteFile(path, append([]byte(added.String()), content...), 0o600)
}

// describeDatabase asks the server end. The first release does not tell, and passes on a cancel request for nobody.
// If the link fails, the program's own connection will say why.
func (c *clientOpener) describeDatabase() place {
	ctx, cancel := context.WithTimeout(context.Background(), openingTimeout)
	defer cancel()
	s := c.newSession(ctx)
	if _, w, err := c.greet(s, hello{Describe: true}, newCancelRequest(make([]byte, 8))); err == nil && w.Database != (place{}) {
		return w.Database
	}
	return place{Port: cmp.Or(os.Getenv("PGPORT"), postgresPort)}
}

// hostsOf returns the names that the user may know the database by, the likeliest first. A server end
// cannot bring in the name of another machine, or it could ask for any password in the file.
func (o ClientOptions) hostsOf(database place) []string {
	hosts := []string{os.Getenv("PGHOST")}
	isSocket := filepath.IsAbs(database.Host)
	if !isSocket && database.Host != "" && database.Host != "localhost" && !net.ParseIP(database.Host).IsLoopback() {
		if database.Host == o.Server.host || slices.Contains(regexp.MustCompile(`[\w.-]+`).FindAllString(o.Command, -1), database.Host) {
			hosts = append(hosts, database.Host)
		}
		return hosts
	}
	// The database is on the server end's machine.
	hosts = append(hosts, o.Server.host)
	if m := regexp.MustCompile(`([\w.-]+)\s+\S+\s+link\s+server\b`).FindStringSubmatch(o.Command); m != nil {
		hosts = append(hosts, m[1]) // as in "ssh user@HOST pgcinch link server"
	}
	if hosts = append(hosts, database.Host); isSocket {
		hosts = append(hosts, "localhost")
	}
	return hosts
}
