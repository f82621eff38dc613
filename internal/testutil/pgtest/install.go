// Package pgtest starts real PostgreSQL servers for tests.
//
// Each server lives in a temporary folder, listens on a Unix socket there,
// and is gone when its test ends. PostgreSQL refuses to run as root, so under
// root the servers and their programs run as the user nobody.
//
// A test that asks for a server is skipped under -short, and also when none is
// installed, unless CI=true: then it fails.
package pgtest

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
)

const oldestMajor = 13

// Majors returns the installed major versions, oldest first.
func Majors(t testing.TB) []int {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a PostgreSQL server, which -short leaves out")
	}
	if len(binDirs()) == 0 {
		Missing(t, "a PostgreSQL server")
	}
	return slices.Sorted(maps.Keys(binDirs()))
}

// Newest returns the highest installed major version.
func Newest(t testing.TB) int {
	t.Helper()
	return slices.Max(Majors(t))
}

// ForEachMajor runs test once for each installed major version, as subtests.
func ForEachMajor(t *testing.T, test func(t *testing.T, major int)) {
	t.Helper()
	for _, major := range Majors(t) {
		t.Run("pg"+strconv.Itoa(major), func(t *testing.T) { test(t, major) })
	}
}

// Missing ends a test for want of a program: it fails under CI=true, and is
// skipped elsewhere.
func Missing(t testing.TB, what string) {
	t.Helper()
	end := t.Skipf
	if os.Getenv("CI") == "true" {
		end = t.Fatalf
	}
	end("%s is not installed; `make test` installs it", what)
}

// Need ends a test unless the programs are installed.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, "the program "+program)
		}
	}
}

// binDirs maps each installed major version to the folder of its programs.
var binDirs = sync.OnceValue(func() map[int]string {
	found := map[int]string{}
	for _, pattern := range searchPatterns() {
		dirs, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
		for _, dir := range dirs {
			if major := majorIn(dir); major >= oldestMajor && found[major] == "" {
				found[major] = dir
			}
		}
	}
	return found
})

func searchPatterns() []string {
	if chosen := os.Getenv("PGCINCH_TEST_PGBIN"); chosen != "" {
		return filepath.SplitList(chosen)
	}
	patterns := []string{"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", filepath.Join(CacheDir(), "postgresql/*/bin")}
	if server, err := exec.LookPath("postgres"); err == nil {
		patterns = append(patterns, filepath.Dir(server))
	}
	return patterns
}

// CacheDir is where scripts/install-test-deps puts servers.
func CacheDir() string {
	if os.Geteuid() == 0 {
		return "/var/cache/pgcinch" // nobody cannot enter root's home
	}
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "pgcinch")
	}
	return filepath.Join(os.Getenv("HOME"), ".cache/pgcinch")
}

// majorIn returns the version of the server in dir, or 0 if none there runs.
func majorIn(dir string) (major int) {
	out, err := Command(filepath.Join(dir, "postgres"), "--version").Output()
	if err != nil {
		return 0
	}
	if _, err := fmt.Sscanf(string(out), "postgres (PostgreSQL) %d", &major); err != nil {
		return 0
	}
	return major
}
