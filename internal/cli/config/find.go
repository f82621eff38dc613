package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// DefaultPath returns the user's file if there is one, else the system's, else "".
// A folder that this user cannot enter counts as empty: sudo may leave HOME at root's.
func DefaultPath() string {
	for _, dir := range []string{userConfigDir(), "/etc"} {
		if !filepath.IsAbs(dir) {
			continue
		}
		path := filepath.Join(dir, "pgcinch", "pgcinch.yaml")
		_, err := os.Lstat(path)
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.ENOTDIR) {
			return path
		}
	}
	return ""
}

func userConfigDir() string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return dir
	}
	home := os.Getenv("HOME")
	if home == "" { // as under Debian's pg_ctlcluster
		if account, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
			home = account.HomeDir
		}
	}
	return filepath.Join(home, ".config")
}

// Named returns the cluster of that name.
func (f *File) Named(name string) (*Cluster, error) {
	for _, cluster := range f.Clusters {
		if cluster.Name == name {
			return cluster, nil
		}
	}
	return nil, fmt.Errorf("%s has no cluster %q; it has %s", f.Path, name, f.ClusterNames())
}

// ClusterNames lists the clusters, for a message.
func (f *File) ClusterNames() string {
	if len(f.Clusters) == 0 {
		return "none"
	}
	var names []string
	for _, cluster := range f.Clusters {
		names = append(names, cluster.Name)
	}
	return strings.Join(names, ", ")
}

// At returns the cluster whose data directory is dir, or nil.
func (f *File) At(dir string) (found *Cluster, err error) {
	for _, cluster := range f.Clusters {
		if cluster.DataDirectory == "" || !sameFolder(cluster.DataDirectory, dir) {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("in %s, the clusters %s and %s have the same data-directory", f.Path, found.Name, cluster.Name)
		}
		found = cluster
	}
	return found, nil
}

// Only returns the file's only cluster, or nil if there are several. It also
// returns nil inside a data directory when the cluster has named its own: ask At first.
func (f *File) Only() *Cluster {
	if len(f.Clusters) != 1 {
		return nil
	}
	if _, err := os.Stat("PG_VERSION"); err == nil && f.Clusters[0].DataDirectory != "" {
		return nil
	}
	return f.Clusters[0]
}

// sameFolder sees through symbolic links, and compares the names of folders that do not exist yet.
func sameFolder(absolute, other string) bool {
	a, errA := os.Stat(absolute)
	b, errB := os.Stat(other)
	if errA == nil && errB == nil {
		return os.SameFile(a, b)
	}
	other, err := filepath.Abs(other)
	return err == nil && other == filepath.Clean(absolute)
}
