package replication

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgpassfile"
	"github.com/jackc/pgservicefile"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Server says where to connect. The other fields override ConnInfo. A service
// file and then the PG* variables fill in the rest.
type Server struct {
	ConnInfo         string // keywords or a URL
	Host, Port, User string
}

// settings maps libpq's keywords to their values.
type settings map[string]string

// settings is repeated for each connection, so that a changed file is noticed.
func (server Server) settings() (settings, error) {
	s, err := parseConnInfo(server.ConnInfo)
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{"host": server.Host, "port": server.Port, "user": server.User} {
		if value != "" {
			s[name] = value
		}
	}
	if err := s.addService(); err != nil {
		return nil, err
	}
	for _, k := range keywords {
		label := k.name
		if _, given := s[k.name]; !given && k.variable != "" {
			s[k.name], label = os.Getenv(k.variable), k.variable
		}
		if err := k.check(label, s[k.name]); err != nil {
			return nil, err
		}
	}
	if s["sslmode"] == "" && strings.HasPrefix(os.Getenv("PGREQUIRESSL"), "1") {
		s["sslmode"] = "require"
	}
	return s, nil
}

func (k keyword) check(label, value string) error {
	accepted := strings.Fields(k.values)
	switch {
	case value == "", k.values == "" && k.refusal == "":
		return nil
	case slices.Contains(accepted, value), k.values == tlsVersions && tlsVersion(value) != 0:
		return nil
	case k.values == "":
		return fmt.Errorf("%s is not supported: %s", label, k.refusal)
	case k.refusal != "":
		return fmt.Errorf("%s=%s is not supported: %s", label, value, k.refusal)
	}
	return fmt.Errorf("%s=%q is not one of: %s", label, value, strings.Join(accepted, ", "))
}

// set takes a keyword that the user wrote.
func (s settings) set(name, value string) error {
	switch name {
	case "database":
		name = "dbname"
	case "requiressl":
		if name = "sslmode"; strings.HasPrefix(value, "1") {
			value = "require"
		} else {
			value = "prefer"
		}
	}
	if !slices.ContainsFunc(keywords, func(k keyword) bool { return k.name == name }) {
		return fmt.Errorf("%q is not a connection keyword; a setting of the server goes in options='-c name=value'", name)
	}
	s[name] = value
	return nil
}

// number reads a setting in which nothing, and anything negative, stands for 0.
func (s settings) number(name string) (int, error) {
	n, err := strconv.ParseInt(cmp.Or(strings.TrimSpace(s[name]), "0"), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s=%q is not a whole number", name, s[name])
	}
	return max(int(n), 0), nil
}

// inHome returns the path of a file in the user's home, or "" if there is no home.
// Debian starts its servers, and so their commands, with no HOME.
func inHome(name string) string {
	home := os.Getenv("HOME")
	if home == "" {
		account, err := user.LookupId(strconv.Itoa(os.Geteuid()))
		if err != nil {
			return ""
		}
		home = account.HomeDir
	}
	return filepath.Join(home, name)
}

// file returns the path that a keyword names, or else its default, if that exists.
func (s settings) file(name, inHomeDir string) string {
	if s[name] != "" {
		return s[name]
	}
	path := inHome(inHomeDir)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// addService fills in from the user's service file, or else the system's.
func (s settings) addService() error {
	name := cmp.Or(s["service"], os.Getenv("PGSERVICE"))
	if name == "" {
		return nil
	}
	named := cmp.Or(s["servicefile"], os.Getenv("PGSERVICEFILE"))
	paths := []string{cmp.Or(named, inHome(".pg_service.conf"))}
	if dir := os.Getenv("PGSYSCONFDIR"); dir != "" {
		paths = append(paths, filepath.Join(dir, "pg_service.conf"))
	} else { // libpq has its folder compiled in: these are Debian's, Red Hat's and the source's
		paths = append(paths, "/etc/postgresql-common/pg_service.conf", "/etc/sysconfig/pgsql/pg_service.conf", "/usr/local/pgsql/etc/pg_service.conf")
	}
	for _, path := range paths {
		service, err := readService(path, name)
		if err != nil && (named != "" && path == named || !errors.Is(err, fs.ErrNotExist)) {
			return fmt.Errorf("the service file %s: %w", path, err)
		}
		if service == nil {
			continue
		}
		for key, value := range service {
			if _, given := s[key]; !given {
				s[key] = value
			}
		}
		s["service"], s["servicefile"] = name, path
		return nil
	}
	return fmt.Errorf("the service %q is in none of %q; name its file in PGSERVICEFILE", name, paths)
}

// readService returns nil if the file has no such service.
func readService(path, name string) (settings, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if plain, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content); !bytes.Equal(plain, content) {
		return nil, errors.New("it begins with a byte order mark, which libpq cannot read either; save it as UTF-8 without one")
	}
	file, err := pgservicefile.ParseServicefile(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(file.Services, func(service *pgservicefile.Service) bool { return service.Name == name })
	if i < 0 {
		return nil, nil
	}
	s := settings{}
	for key, value := range file.Services[i].Settings {
		if key == "service" || strings.HasPrefix(key, "ldap") {
			return nil, errors.New("a service cannot refer to another service, or to LDAP")
		}
		if err := s.set(key, value); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// password returns the one that was given, or else the password file's for the first of the databases that has one.
func (s settings) password(host, port, role string, databases ...string) string {
	if s["password"] != "" {
		return s["password"]
	}
	file, err := os.Open(s.file("passfile", ".pgpass"))
	if err != nil {
		return "" // the server may not ask for one
	}
	defer file.Close()
	lines, _ := pgpassfile.ParsePassfile(transform.NewReader(file, unicode.BOMOverride(transform.Nop))) // what could be read counts
	for _, database := range databases {
		password := lines.FindPassword(host, port, database, role)
		if password == "" && isSocket(host) {
			password = lines.FindPassword("localhost", port, database, role)
		}
		if password != "" {
			return password
		}
	}
	return ""
}
