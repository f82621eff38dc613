package restore

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
)

// backupManifest returns the file by which pg_verifybackup checks the destination.
func (p *Plan) backupManifest(files *fileWriter, made map[string][]byte) []byte {
	var lines []string
	add := func(path string, size int64, crc uint32) {
		if strings.HasPrefix(path, "pg_wal/") {
			return
		}
		name := fmt.Sprintf(`"Encoded-Path": "%x"`, path)
		if !strings.ContainsFunc(path, func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }) {
			name = `"Path": "` + path + `"`
		}
		lines = append(lines, fmt.Sprintf(`{ %s, "Size": %d, "Checksum-Algorithm": "CRC32C", "Checksum": "%08x" }`, name, size, bits.ReverseBytes32(crc)))
	}
	// pg_verifybackup meets the files of a tablespace inside the data directory twice, under two names.
	inner := map[string]string{}
	for oid, place := range p.Tablespaces {
		if folder, ok := strings.CutPrefix(place, p.Dir+"/"); ok {
			inner["pg_tblspc/"+oid+"/"] = folder + "/"
		}
	}
	for _, f := range files.files {
		if f.Kind == manifest.Regular {
			var crc uint32
			for i, part := range files.crcs[f] {
				crc = appendZeros(crc, f.ChunkLength(i)) ^ part
			}
			add(f.Path, f.Size, crc)
			for link, folder := range inner {
				if rest, ok := strings.CutPrefix(f.Path, link); ok {
					add(folder+rest, f.Size, crc)
				}
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(made)) {
		if path != autoConfig && !strings.HasSuffix(path, ".signal") { // which pg_verifybackup passes over, and then would miss
			add(path, int64(len(made[path])), crc32.Checksum(made[path], files.castagnoli))
		}
	}
	control := []byte(p.backup.Root.Control)
	add(datadir.ControlPath, int64(len(control)), crc32.Checksum(control, files.castagnoli))

	var ranges []string
	for _, span := range p.backupAncestry() {
		if span.Timeline >= p.Backup.StartTimeline {
			ranges = append(ranges, fmt.Sprintf(`{ "Timeline": %d, "Start-LSN": "%s", "End-LSN": "%s" }`, span.Timeline, max(span.Begin, p.Backup.Start), min(span.End, p.Backup.End)))
		}
	}
	version := "1"
	if p.Backup.Major >= 17 {
		version = fmt.Sprintf("2,\n\"System-Identifier\": %d", p.Backup.SystemID)
	}
	text := fmt.Appendf(nil, "{ \"PostgreSQL-Backup-Manifest-Version\": %s,\n\"Files\": [\n%s\n],\n\"WAL-Ranges\": [\n%s\n],\n",
		version, strings.Join(lines, ",\n"), strings.Join(ranges, ",\n"))
	return fmt.Appendf(text, "\"Manifest-Checksum\": \"%x\"}\n", sha256.Sum256(text))
}

// appendZeros returns what a CRC-32C adds to that of the length bytes which follow its own. Chunks
// are restored in no order, so a file's CRC is put together from theirs.
func appendZeros(crc uint32, length int) uint32 {
	// The bits are the coefficients of a polynomial, with x^0 at the top. Each byte multiplies by x^8.
	for power := uint32(1) << (31 - 8); length > 0 && crc != 0; length, power = length/2, multiply(power, power) {
		if length%2 == 1 {
			crc = multiply(crc, power)
		}
	}
	return crc
}

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a, b = a<<1, b>>1^crc32.Castagnoli*(b&1) {
		product ^= b * (a >> 31)
	}
	return product
}
