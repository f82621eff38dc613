package extract

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pgcinch/pgcinch/internal/backup/restore"
)

// storage stands for all forks and segments of a relfilenode, in whichever tablespace. The shared catalogs have database 0.
type storage struct{ database, number uint32 }

// mapNumber stands for a database's pg_filenode.map.
const mapNumber = 0

// storageOf reads a path in a data directory.
func storageOf(path string) (s storage, ok bool) {
	parts := strings.Split(path, "/")
	switch {
	case len(parts) == 2 && parts[0] == "global":
	case len(parts) == 3 && parts[0] == "base", len(parts) == 5 && parts[0] == "pg_tblspc":
		if s.database = parseOID(parts[len(parts)-2]); s.database == 0 {
			return s, false
		}
	default:
		return s, false
	}
	name := parts[len(parts)-1]
	if name == "pg_filenode.map" {
		return s, true
	}
	name, _, _ = strings.Cut(name, ".")
	name, _, _ = strings.Cut(name, "_")
	s.number = parseOID(name)
	return s, s.number != 0
}

// parseOID returns 0 for what is none.
func parseOID(text string) uint32 {
	oid, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0
	}
	return uint32(oid)
}

// selection is the part of a backup to restore.
type selection struct {
	inBackup map[storage]bool
	all      bool
	chosen   map[storage]bool

	// Of the last recovery:
	copies  []restore.DatabaseCopy
	skipped map[storage]bool // replay has passed over a change
}

func newSelection(backupPaths []string) *selection {
	return &selection{inBackup: storagesOf(backupPaths), chosen: map[storage]bool{}}
}

func storagesOf(paths []string) map[storage]bool {
	files := map[storage]bool{}
	for _, path := range paths {
		if file, ok := storageOf(path); ok {
			files[file] = true
		}
	}
	return files
}

func (s *selection) add(files []storage) {
	for _, file := range files {
		s.chosen[file] = true
	}
}

// wants leaves out only the relations that were not chosen, and the server's logs.
func (s *selection) wants(path string) bool {
	if file, ok := storageOf(path); ok {
		return s.wantsStorage(file)
	}
	return s.all || !strings.HasPrefix(path, "log/") && !strings.HasPrefix(path, "pg_log/")
}

func (s *selection) wantsStorage(file storage) bool {
	return s.all || file.database == 0 || file.number == mapNumber || s.chosen[file]
}

func (s *selection) takeAll(reason string) error {
	s.all = true
	return fmt.Errorf("%w: %s", errTooLittle, reason)
}

func (s *selection) noteSkipped(paths map[string]bool) {
	s.skipped = storagesOf(slices.Collect(maps.Keys(paths)))
}

// lineage returns a database, and all those from whose files replay has made it.
func (s *selection) lineage(database uint32) []uint32 {
	databases := []uint32{database}
	for i := 0; i < len(databases); i++ {
		for _, c := range s.copies {
			if c.To == databases[i] && !slices.Contains(databases, c.From) {
				databases = append(databases, c.From)
			}
		}
	}
	return databases
}

// prove makes sure that files of the recovered cluster hold what a full restore would have left in them. If not, it selects more.
//
// Replay fills a file from the WAL alone, except when it copies a database's folder, where each file keeps its
// number. So a file is whole unless one of its number was left sparse, in its database or in one of that lineage.
func (s *selection) prove(files []storage) error {
	if s.all {
		return nil
	}
	var sparse []storage
	skipped := false
	for _, file := range files {
		for _, file.database = range s.lineage(file.database) {
			if s.inBackup[file] && !s.wantsStorage(file) {
				sparse = append(sparse, file)
			}
			skipped = skipped || s.skipped[file]
		}
	}
	if s.add(sparse); len(sparse) > 0 {
		return fmt.Errorf("%w: more relations are needed, as after a change of names or partitions", errTooLittle)
	} else if skipped { // which is damage, and a full recovery will say so
		return s.takeAll("replay has missed a page in a file that was restored")
	}
	return nil
}
