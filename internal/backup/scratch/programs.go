package scratch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNoPrograms means that no server of the backup's major version was found.
var ErrNoPrograms = errors.New("the backup needs PostgreSQL")

// findPrograms returns the folder of a major's programs, which has to be the named one if there is one.
func findPrograms(ctx context.Context, named string, major int) (string, error) {
	if named != "" {
		dir, found, err := programsIn(ctx, named)
		if err != nil {
			return "", fmt.Errorf("%w %d, and %s has no server that runs (%w)", ErrNoPrograms, major, named, err)
		} else if found != major {
			return "", fmt.Errorf("%w %d, but %s has version %d", ErrNoPrograms, major, named, found)
		}
		return dir, nil
	}
	places := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, layout := range []string{
		"/usr/lib/postgresql/%d/bin", "/usr/pgsql-%d/bin", "/usr/lib/postgresql%d/bin", "/usr/libexec/postgresql%d", "/opt/homebrew/opt/postgresql@%d/bin",
	} {
		places = append(places, fmt.Sprintf(layout, major))
	}
	for _, place := range append(places, "/usr/local/pgsql/bin") {
		if dir, found, _ := programsIn(ctx, place); found == major {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%w %d, which is neither in PATH nor where packages put it", ErrNoPrograms, major)
}

// programsIn follows a link to the server, since the other programs lie beside its target.
func programsIn(ctx context.Context, place string) (dir string, major int, err error) {
	server, err := filepath.Abs(filepath.Join(place, "postgres"))
	if err == nil {
		server, err = filepath.EvalSymlinks(server)
	}
	if err != nil {
		return "", 0, err
	}
	version, err := exec.CommandContext(ctx, server, "--version").Output()
	if err == nil {
		_, err = fmt.Sscanf(string(version), "postgres (PostgreSQL) %d", &major)
	}
	return filepath.Dir(server), major, err
}

// Command prepares one of PostgreSQL's programs, set to connect to this server and no other.
func (s *Server) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.Bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.folder.dir, childAttributes()
	cmd.Env = slices.Concat(
		slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "PG") }),
		s.config.Restore.Environment,
		[]string{"PGHOST=" + s.folder.dir, "PGPORT=" + port, "PGUSER=" + s.superuser, "PGDATA=" + s.folder.path(dataFolder), "TMPDIR=" + s.folder.dir},
	)
	return cmd
}
