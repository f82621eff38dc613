package restore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// This file keeps a restore out of places that hold someone's data.

var (
	// ErrNotEmpty means that the destination holds a cluster, and the restore was not told to overwrite it.
	ErrNotEmpty = errors.New("is not empty")
	// ErrTablespaceTaken means that a tablespace's folder is not this restore's to write.
	ErrTablespaceTaken = errors.New("the restore would write into it")
)

// markerFile is in the destination while a restore is at work. It lists the tablespaces' folders, each ended by a zero byte.
const markerFile = "pgcinch.restoring"

// resolve returns the absolute path, free of links, that a file has or would get.
func resolve(path string) (string, error) {
	resolved, err := durable.RealPath(path)
	if _, linkErr := os.Readlink(path); !errors.Is(err, fs.ErrNotExist) || linkErr == nil || path == "" {
		return resolved, err
	}
	path = strings.TrimRight(path, "/")
	parent, err := resolve(durable.Parent(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

func isInside(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

// isEmpty is also true for a folder that is missing, or is a fresh file system.
func isEmpty(folder string) (bool, error) {
	files, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return !slices.ContainsFunc(files, func(f fs.DirEntry) bool { return f.Name() != lostAndFound }), err
}

const lostAndFound = "lost+found"

func (p *Plan) checkDir() error {
	dir := datadir.Dir(p.Dir)
	if outer, ok := clusterAround(filepath.Dir(p.Dir)); ok {
		return fmt.Errorf("%s is inside the data directory %s; restore to a folder outside it", p.Dir, outer)
	}
	empty, err := isEmpty(p.Dir)
	if p.reuses = !empty; empty || err != nil {
		return err
	}
	switch interrupted := dir.Has(markerFile) && !dir.Has(datadir.ControlPath); {
	case dir.IsInUse():
		return fmt.Errorf("a server is running in %s; stop it first, or if none is, remove its postmaster.pid", p.Dir)
	case interrupted:
		return nil
	case !dir.Has("PG_VERSION") || !dir.Has("global"):
		return fmt.Errorf("%s holds files, and is not a data directory; name a folder that is empty or new", p.Dir)
	case !p.config.Delta:
		return fmt.Errorf("the data directory %s %w", p.Dir, ErrNotEmpty)
	}
	return nil
}

// clusterAround returns the data directory that is or holds a folder.
func clusterAround(folder string) (datadir.Dir, bool) {
	for ; folder != "/"; folder = filepath.Dir(folder) {
		if dir := datadir.Dir(folder); dir.Has("PG_VERSION") && dir.Has(datadir.ControlPath) {
			return dir, true
		}
	}
	return "", false
}

// checkCluster is for what the destination holds already.
func (p *Plan) checkCluster() error {
	if !p.reuses {
		return nil
	}
	if control, err := datadir.Dir(p.Dir).Control(); err == nil && control.SystemID != p.Backup.SystemID {
		return fmt.Errorf("%s holds the cluster with system identifier %d, but the backup is of %d; empty it yourself if it is not wanted",
			p.Dir, control.SystemID, p.Backup.SystemID)
	}
	// A copy that was made with cp -a has the original's links.
	if walDir, err := durable.RealPath(p.Dir + "/pg_wal"); err == nil && !isInside(walDir, p.Dir) {
		if owner, taken := p.otherOwner(walDir); taken {
			return fmt.Errorf("%s/pg_wal is a link to %s, which belongs to the cluster in %s; remove the link", p.Dir, walDir, owner)
		}
	}
	return nil
}

// otherOwner returns another data directory that holds a folder, or links to it. It knows of the clusters that are
// running, of the one that was backed up, of those beside the destination, and of the one that the destination was copied from.
func (p *Plan) otherOwner(folder string) (datadir.Dir, bool) {
	if outer, ok := clusterAround(folder); ok && string(outer) != p.Dir {
		return outer, true
	}
	others := datadir.Running()
	siblings, _ := os.ReadDir(filepath.Dir(p.Dir)) // what cannot be read is not known
	for _, sibling := range siblings {
		others = append(others, datadir.Dir(filepath.Join(filepath.Dir(p.Dir), sibling.Name())))
	}
	if source := p.backup.Root.DataDir; source != "" {
		others = append(others, datadir.Dir(source))
	}
	// A copy has the command line with which its original was last started, each argument in double quotes.
	options, _ := os.ReadFile(p.Dir + "/postmaster.opts") // there is none before the first start
	for argument := range strings.SplitSeq(string(options), `"`) {
		if argument = strings.TrimPrefix(argument, "-D"); filepath.IsAbs(argument) {
			others = append(others, datadir.Dir(argument))
		}
	}
	for _, other := range others {
		if dir, ok := datadir.At(string(other)); ok && string(dir) != p.Dir && slices.Contains(dir.Linked(), folder) {
			return dir, true
		}
	}
	return "", false
}

// isOwn reports whether the cluster in the destination, or an interrupted restore to it, has used a folder.
func (p *Plan) isOwn(folder string) bool {
	marker, _ := os.ReadFile(filepath.Join(p.Dir, markerFile)) // there may be none
	used := append(datadir.Dir(p.Dir).Linked(), strings.Split(string(marker), "\x00")...)
	return p.reuses && (isInside(folder, p.Dir) || slices.Contains(used, folder))
}

// checkFree fails if a tablespace's folder has this major's files, and they are not the destination's.
func (p *Plan) checkFree(folder string) error {
	if owner, taken := p.otherOwner(folder); taken {
		return fmt.Errorf("%s belongs to the cluster in %s", folder, owner)
	}
	names, err := p.versionFolders(folder)
	if len(names) > 0 && !p.isOwn(folder) {
		return fmt.Errorf("%s holds %s, which may be another cluster's", folder, names[0])
	}
	return err
}

// versionFolders returns the names of what clusters of this major have in a tablespace's folder, which need not exist.
func (p *Plan) versionFolders(folder string) (names []string, _ error) {
	files, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), fmt.Sprintf("PG_%d_", p.Backup.Major)) {
			names = append(names, file.Name())
		}
	}
	return names, err
}

func (p *Plan) placeTablespaces() error {
	p.Tablespaces = map[string]string{}
	moves := map[string]string{}
	for old, moved := range p.config.Tablespaces {
		moves[filepath.Clean(old)] = moved
	}
	var known []string
	for _, t := range p.backup.Root.Tablespaces {
		oid, old := fmt.Sprint(t.OID), filepath.Clean(t.Location)
		place := cmp.Or(moves[old], moves[oid], old)
		known = append(known, oid+" at "+old)
		if source := p.backup.Root.DataDir; place == old && source != "" && isInside(old, source) {
			place = p.Dir + strings.TrimPrefix(old, source)
		}
		delete(moves, old)
		delete(moves, oid)
		place, err := resolve(place)
		if err != nil {
			return err
		}
		if isInside(p.Dir, place) || slices.Contains(slices.Collect(maps.Values(p.Tablespaces)), place) {
			return fmt.Errorf("the tablespace from %s cannot go to %s; each needs a folder of its own", old, place)
		}
		if err := p.checkFree(place); err != nil {
			return fmt.Errorf("%w, and %w", err, ErrTablespaceTaken)
		}
		p.Tablespaces[oid] = place
	}
	if len(moves) > 0 {
		return fmt.Errorf("the backup has no tablespace %s; it has %s", slices.Min(slices.Collect(maps.Keys(moves))), cmp.Or(strings.Join(known, ", "), "none"))
	}
	return nil
}

// checkReplayedTablespaces is for those that were made after the backup. The server makes them where the original did.
func (p *Plan) checkReplayedTablespaces() error {
	for _, location := range p.replay.tablespaces {
		place, err := resolve(location)
		if err == nil {
			err = p.checkFree(place)
		}
		if err != nil {
			return fmt.Errorf("the recovery would replay a CREATE TABLESPACE, which cannot be moved, but %w; take a later backup, choose an earlier target, or restore on another machine", err)
		}
		p.replayedPlaces = append(p.replayedPlaces, place)
	}
	return nil
}
