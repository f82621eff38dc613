package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pgcinch/pgcinch/internal/pg/pgconf"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// ErrConfigUnreadable means that configuration may lie outside the data directory, and cannot be read.
var ErrConfigUnreadable = errors.New("the configuration outside the data directory cannot be read")

// Role is what a configuration file is for.
type Role string

// The roles. Each of the first three is named after the setting that holds its path.
const (
	MainConfig Role = "config_file"
	HBA        Role = "hba_file"
	Ident      Role = "ident_file"
	// Included is a file that another refers to.
	Included Role = "included"
)

// ConfigFile is a configuration file that Files does not yield.
type ConfigFile struct {
	Path    string // absolute, on the server's machine
	Role    Role
	Content []byte
}

// configPaths are absolute.
type configPaths struct {
	dataDir, main string
	// If one of these is empty, the main file may name it. Otherwise it is in defaultDir.
	hba, ident, defaultDir string
}

// configState is what a Source has learnt of the configuration on its way.
type configState struct {
	told     configPaths       // by the server, if the role may ask
	onDisk   string            // the data directory, if the server runs on this machine
	inBackup map[string][]byte // the .conf files that Files has yielded
	skipped  []string          // the links that it has not
}

// OutsideConfig returns the configuration that lies outside the data directory, as Debian's does, or behind a link.
// Call it after Stop: only then does it know the links, and can tell without any privilege that there is nothing outside.
func (s *Source) OutsideConfig(ctx context.Context) ([]ConfigFile, error) {
	var causes []string
	for _, read := range []func(context.Context) ([]ConfigFile, error){s.configFromDisk, s.configFromSQL, s.configFromBackup} {
		files, err := read(ctx)
		if err == nil || ctx.Err() != nil {
			return files, ctx.Err()
		}
		causes = append(causes, err.Error())
	}
	return nil, fmt.Errorf("%w (%s); run the backup on the server's machine as its user, or with a role that may read its files",
		ErrConfigUnreadable, strings.Join(causes, "; "))
}

// configReader follows a configuration's includes.
type configReader struct {
	readFile func(name string) ([]byte, error)
	listDir  func(name string) ([]string, error) // the names of its files

	paths    configPaths
	skipped  []string
	settings map[string]string
	outside  []ConfigFile
}

// maxIncludeDepth is the server's.
const maxIncludeDepth = 10

func (r *configReader) read() ([]ConfigFile, error) {
	r.settings = map[string]string{}
	if err := r.add(r.paths.main, MainConfig, r.followSettings, 0); err != nil {
		return nil, err
	}
	auto := path.Join(r.paths.dataDir, "postgresql.auto.conf")
	usual := func(name string) string { return path.Join(r.paths.defaultDir, name) }
	if err := cmp.Or(
		unlessVanished(r.add(auto, Included, r.followSettings, 0)),
		r.add(cmp.Or(r.paths.hba, r.settings["hba_file"], usual("pg_hba.conf")), HBA, r.followRules, 0),
		unlessVanished(r.add(cmp.Or(r.paths.ident, r.settings["ident_file"], usual("pg_ident.conf")), Ident, r.followRules, 0)),
	); err != nil {
		return nil, err
	}
	return r.outside, nil
}

// follower reads the files that one line refers to.
type follower func(from, line string, depth int) error

func (r *configReader) add(name string, role Role, follow follower, depth int) error {
	if depth > maxIncludeDepth {
		return fmt.Errorf("%s includes itself", name)
	}
	content, err := r.readFile(name)
	if err != nil {
		return err
	}
	inside, isInside := strings.CutPrefix(name, r.paths.dataDir+"/")
	if (!isInside || isBehindLink(inside, r.skipped)) && !slices.ContainsFunc(r.outside, func(f ConfigFile) bool { return f.Path == name }) {
		r.outside = append(r.outside, ConfigFile{name, role, content})
	}
	for line := range strings.Lines(string(content)) {
		if err := follow(name, line, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// followSettings reads a line of postgresql.conf.
func (r *configReader) followSettings(from, line string, depth int) error {
	name, value, ok := pgconf.ParseLine(line)
	if !ok {
		return nil
	}
	r.settings[name] = value
	return r.include(name, from, value, r.followSettings, depth)
}

var ruleWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:"[^"]*"|[^\s",#])+|#.*`) })

// followRules reads a line of pg_hba.conf or pg_ident.conf, in which @NAME also stands for a file.
func (r *configReader) followRules(from, line string, depth int) (err error) {
	words := ruleWord().FindAllString(line, -1)
	unquote := func(word string) string { return strings.ReplaceAll(word, `"`, "") }
	if len(words) > 1 {
		err = r.include(words[0], from, unquote(words[1]), r.followRules, depth)
	}
	for _, word := range words {
		if name, ok := strings.CutPrefix(word, "@"); ok && name != "" && err == nil {
			err = r.include("include", from, unquote(name), r.followRules, depth)
		}
	}
	return err
}

// include does nothing unless the directive is one of the three that include.
func (r *configReader) include(directive, from, name string, follow follower, depth int) error {
	if !path.IsAbs(name) {
		name = path.Join(path.Dir(from), name)
	}
	switch name = path.Clean(name); directive {
	case "include":
		return r.add(name, Included, follow, depth)
	case "include_if_exists":
		if _, err := r.readFile(name); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return r.add(name, Included, follow, depth)
	case "include_dir":
		files, err := r.listDir(name)
		for _, file := range slices.Sorted(slices.Values(files)) {
			if err == nil && path.Ext(file) == ".conf" && !strings.HasPrefix(file, ".") {
				err = r.add(path.Join(name, file), Included, follow, depth)
			}
		}
		return err
	}
	return nil
}

// DataDir returns the absolute path of the server's data directory, or nothing. OutsideConfig may find it out.
func (s *Source) DataDir() string {
	dir := s.config.told.dataDir
	if dir == "" && s.options.DataDir != "" {
		dir, _ = durable.RealPath(s.options.DataDir) // it has been read
	}
	return cmp.Or(dir, s.config.onDisk)
}
