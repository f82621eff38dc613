package source

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/replication"
)

// configFromDisk reads through /proc, and so sees the files as the server does, whatever is mounted where.
func (s *Source) configFromDisk(context.Context) ([]ConfigFile, error) {
	process := fmt.Sprint("/proc/", s.conn.LocalPID())
	dir := datadir.Dir(process + "/cwd")
	if !s.isOwnProcess(process, dir) {
		return nil, errors.New("the server's process is not visible here")
	}
	r := configReader{
		paths: s.config.told, skipped: s.config.skipped,
		readFile: func(name string) ([]byte, error) { return os.ReadFile(process + "/root" + name) },
		listDir: func(name string) (names []string, err error) {
			files, err := os.ReadDir(process + "/root" + name)
			for _, file := range files {
				if !file.IsDir() {
					names = append(names, file.Name())
				}
			}
			return names, err
		},
	}
	if r.paths.main == "" {
		dataDir, linkErr := os.Readlink(string(dir))
		options, err := os.ReadFile(dir.Path("postmaster.opts"))
		if err := cmp.Or(linkErr, err); err != nil {
			return nil, err
		}
		r.paths, s.config.onDisk = pathsFromOptions(dataDir, string(options)), dataDir
	}
	return r.read()
}

// isOwnProcess reports whether a process with our backend's number works in our cluster's data directory.
func (s *Source) isOwnProcess(process string, dir datadir.Dir) bool {
	if s.options.DataDir != "" {
		ours, ourErr := os.Stat(s.options.DataDir)
		its, err := os.Stat(string(dir))
		return ourErr == nil && err == nil && os.SameFile(ours, its)
	}
	title, _ := os.ReadFile(process + "/cmdline") // empty for no process
	if !bytes.Contains(title, []byte("walsender")) {
		return false
	}
	control, err := dir.Control()
	return err == nil && control.SystemID == s.Cluster.SystemID
}

// pathsFromOptions reads postmaster.opts, which has each argument in double quotes.
// It cannot use a relative path, which meant something only where the server was started.
func pathsFromOptions(dataDir, options string) configPaths {
	_, quoted, _ := strings.Cut(strings.TrimSuffix(options, "\"\n"), ` "`)
	given := map[string]string{"-D": dataDir}
	arguments := strings.Split(quoted, `" "`)
	for i, argument := range arguments {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(argument, "--"), "-c"), "=")
		if name = strings.ReplaceAll(name, "-", "_"); strings.HasPrefix(argument, "-D") {
			name, value = "-D", argument[2:]
		} else if i > 0 && arguments[i-1] == "-D" {
			name, value = "-D", argument
		}
		if path.IsAbs(value) {
			given[name] = path.Clean(value)
		}
	}
	return configPaths{
		dataDir: dataDir, main: cmp.Or(given["config_file"], path.Join(given["-D"], "postgresql.conf")),
		hba: given["hba_file"], ident: given["ident_file"], defaultDir: given["-D"],
	}
}

func (s *Source) configFromSQL(ctx context.Context) ([]ConfigFile, error) {
	if s.config.told.main == "" {
		return nil, errors.New("the role may not ask where it is")
	}
	conn := s.conn
	if s.options.DataDir == "" {
		var err error
		if conn, err = conn.Another(ctx, replication.Options{SQL: true, Settings: sessionSettings()}); err != nil {
			return nil, err
		}
		defer conn.Close()
	}
	r := configReader{
		paths: s.config.told, skipped: s.config.skipped,
		readFile: func(name string) ([]byte, error) {
			// A missing file gives NULL, which would otherwise look like an empty one.
			rows, err := conn.Query(ctx, "SELECT b FROM pg_read_binary_file($1, 0, $2, true) b WHERE b IS NOT NULL", name, fmt.Sprint(maxSmallFile+1))
			if err != nil || len(rows) == 0 {
				return nil, fmt.Errorf("%s: %w", name, cmp.Or(err, fs.ErrNotExist))
			}
			content, err := hex.DecodeString(strings.TrimPrefix(rows[0][0], `\x`))
			if len(content) > maxSmallFile {
				return nil, fmt.Errorf("%s is larger than %d MiB", name, maxSmallFile>>20)
			}
			return content, err
		},
		listDir: func(name string) ([]string, error) {
			rows, err := conn.Query(ctx, "SELECT pg_ls_dir($1)", name)
			return slices.Concat(rows...), err
		},
	}
	return r.read()
}

// configFromBackup succeeds only if all the configuration is among the files that were yielded.
func (s *Source) configFromBackup(context.Context) ([]ConfigFile, error) {
	const unknown = "/the data directory"
	r := configReader{paths: s.config.told}
	if r.paths.main == "" {
		r.paths = configPaths{dataDir: unknown, main: unknown + "/postgresql.conf", defaultDir: unknown}
	}
	relative := func(name string) (string, error) {
		inside, ok := strings.CutPrefix(name, r.paths.dataDir+"/")
		if !ok || isBehindLink(inside, s.config.skipped) {
			return "", fmt.Errorf("%s is not in the backup", strings.TrimPrefix(name, unknown+"/"))
		}
		return inside, nil
	}
	r.readFile = func(name string) ([]byte, error) {
		inside, err := relative(name)
		content, found := s.config.inBackup[inside]
		if err == nil && !found && path.Ext(inside) == ".conf" { // one with another ending was not kept
			err = fmt.Errorf("%s: %w", inside, fs.ErrNotExist)
		}
		return content, err
	}
	r.listDir = func(name string) (names []string, err error) {
		inside, err := relative(name)
		for _, file := range slices.AppendSeq(slices.Clone(s.config.skipped), maps.Keys(s.config.inBackup)) {
			if path.Dir(file) == inside {
				names = append(names, path.Base(file))
			}
		}
		return names, err
	}
	return r.read()
}

// isBehindLink takes paths that are relative to the data directory.
func isBehindLink(name string, links []string) bool {
	return slices.ContainsFunc(links, func(link string) bool { return strings.HasPrefix(name+"/", link+"/") })
}
