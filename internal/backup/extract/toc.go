package extract

import (
	"errors"
	"fmt"
	"strings"
)

// This file reads the table of contents of pg_dump's custom format, as ReadHead and ReadToc of pg_backup_archiver.c do.
// That holds each object's SQL apart, where a plain dump could be split only by guessing.

// object is a row of a catalog. Its class is the catalog's OID.
type object struct{ class, oid uint32 }

// entry is an object, or something about one, such as a comment. Then its class is 0.
type entry struct {
	object
	id                             int
	kind, name, sql, method, owner string // kind is as in TABLE or FK CONSTRAINT; method is a table's access method
	afterRows                      bool
	needs                          []int // IDs
}

// Minor versions of the format, and the releases that write them.
const (
	tocOf12 = 14
	tocOf16 = 15
	tocOf17 = 16
)

type tocReader struct {
	rest    string
	intSize int
	err     error
}

func (r *tocReader) take(n int) string {
	if n < 0 || n > len(r.rest) {
		r.rest, r.err = "", errors.New("the output of pg_dump is cut short")
		return ""
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// number reads a sign, and then the magnitude.
func (r *tocReader) number() (n int) {
	stored := r.take(1 + r.intSize)
	for i := len(stored) - 1; i > 0; i-- {
		n = n<<8 | int(stored[i])
	}
	if strings.HasPrefix(stored, "\x01") {
		return -n
	}
	return n
}

// text returns a null as an empty string.
func (r *tocReader) text() string { return r.take(max(r.number(), 0)) }

func (r *tocReader) skipTexts(n int) {
	for range n {
		r.text()
	}
}

func readTOC(dump string) (entries []*entry, _ error) {
	const magic, postData, timeFields = "PGDMP\x01", 4, 7
	r := &tocReader{rest: dump}
	head := r.take(len(magic) + 5)
	if !strings.HasPrefix(head, magic) || head[6] < tocOf12 || head[6] > tocOf17 {
		return nil, fmt.Errorf("pg_dump writes a format that this pgcinch does not know (%q); CSV does not need it", head)
	}
	version, offsetSize := head[6], int(head[9])
	if r.intSize = int(head[8]); version >= tocOf16 { // the compression
		r.take(1)
	} else {
		r.number()
	}
	r.take(timeFields * (1 + r.intSize))
	r.skipTexts(3) // the database, and two versions
	for n := r.number(); n > 0 && r.err == nil; n-- {
		e := &entry{id: r.number()}
		r.number() // whether it has data
		e.class, e.oid, e.name, e.kind, e.afterRows, e.sql = parseOID(r.text()), parseOID(r.text()), r.text(), r.text(), r.number() == postData, r.text()
		r.skipTexts(4) // DROP, COPY, the schema and the tablespace
		if e.method = r.text(); version >= tocOf17 {
			r.number() // relkind
		}
		e.owner = r.text()
		r.skipTexts(1) // WITH OIDS
		for id := r.text(); id != ""; id = r.text() {
			e.needs = append(e.needs, int(parseOID(id)))
		}
		r.take(1 + offsetSize) // where its data is
		entries = append(entries, e)
	}
	return entries, r.err
}
