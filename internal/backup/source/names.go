package source

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

const tablespaceLinks = "pg_tblspc"

// Tablespace is a link in pg_tblspc.
type Tablespace struct {
	OID      uint32
	Location string
}

func tablespacePath(oid uint32) string { return fmt.Sprint(tablespaceLinks, "/", oid) }

// tablespaceMap returns the file that the server would write.
func tablespaceMap(tablespaces []Tablespace, major int) string {
	escapes := []string{"\n", "\\\n", "\r", "\\\r"}
	if major >= 14 {
		escapes = append(escapes, `\`, `\\`)
	}
	var text strings.Builder
	for _, t := range tablespaces {
		fmt.Fprintf(&text, "%d %s\n", t.OID, strings.NewReplacer(escapes...).Replace(t.Location))
	}
	return text.String()
}

// isLeftOut is true for what a backup never holds, or holds apart in End. Like the server, it knows most by name alone.
func isLeftOut(name string) bool {
	switch base := path.Base(name); base {
	case "postmaster.pid", "postmaster.opts", "postgresql.auto.conf.tmp", "current_logfiles.tmp", "backup_label", "tablespace_map", "backup_manifest", ".DS_Store":
		return true
	default:
		return strings.HasPrefix(base, "pgsql_tmp") || strings.HasPrefix(base, "pg_internal.init") ||
			name == "standby.signal" || name == "recovery.signal" || name == "global/pg_control"
	}
}

// isEmptied is true for the folders that a backup holds without their contents.
func isEmptied(name string) bool {
	return name == "pg_wal" ||
		slices.Contains([]string{"pg_replslot", "pg_dynshmem", "pg_notify", "pg_serial", "pg_snapshots", "pg_stat_tmp", "pg_subtrans"}, path.Base(name))
}

// holdsData is true for the paths without which a restored cluster would lack committed work.
func holdsData(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	switch top {
	case "base", "global", tablespaceLinks:
		dir := path.Dir(name)
		return name == top || dir == "global" || isDatabaseFolder(name) || isDatabaseFolder(dir) || path.Dir(dir) == tablespaceLinks
	case "pg_xact", "pg_multixact", "pg_commit_ts", "pg_twophase", "pg_logical":
		return true
	}
	return false
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// isDatabaseFolder is true for base/OID and pg_tblspc/OID/VERSION/OID.
func isDatabaseFolder(name string) bool {
	parent, base := path.Split(name)
	return isNumber(base) && (parent == "base/" || strings.HasPrefix(parent, tablespaceLinks+"/") && strings.Count(parent, "/") == 3)
}

// relationFile is a file that holds pages, named [tBACKEND_]NUMBER[_FORK][.SEGMENT].
type relationFile struct {
	number, fork string
	segment      uint64
	temporary    bool
}

func parseRelation(name string) (r relationFile, ok bool) {
	dir, base := path.Split(name)
	if dir != "global/" && !isDatabaseFolder(strings.TrimSuffix(dir, "/")) {
		return r, false
	}
	if backend, rest, _ := strings.Cut(base, "_"); strings.HasPrefix(backend, "t") && isNumber(backend[1:]) {
		r.temporary, base = true, rest
	}
	base, segment, hasSegment := strings.Cut(base, ".")
	if hasSegment {
		var err error
		if r.segment, err = strconv.ParseUint(segment, 10, 32); err != nil {
			return r, false
		}
	}
	var hasFork bool
	r.number, r.fork, hasFork = strings.Cut(base, "_")
	return r, isNumber(r.number) && (!hasFork || r.fork == "fsm" || r.fork == "vm" || r.fork == "init")
}

// RelationSegment reports whether a file holds a relation's pages, and which of its files it is.
func RelationSegment(name string) (number int, ok bool) {
	r, ok := parseRelation(name)
	return int(r.segment), ok
}
