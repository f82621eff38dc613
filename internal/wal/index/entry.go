// Package index finds which objects of a store hold which WAL files. It goes by names alone.
//
// A file may lie at the top of the store, or in the subfolder that is named after the
// first 16 digits of its name. pgBackRest and Barman use the same subfolders. A segment may
// also lie in a Pack.
package index

import (
	"path"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

const (
	folderDigits = 16
	// variantFolder holds second versions of unfinished segments, which no fetch serves.
	variantFolder = "pgcinch.variants"
)

// Entry is an object that holds one of PostgreSQL's files.
type Entry struct {
	Object string
	Name   walfile.Name
	archive.Form
	// Packed means that the object is a Pack, and holds other segments too.
	Packed bool
}

// For returns the entry that an archive of some layout writes for a file. Only our own codec goes
// into subfolders: the others are there to be read by a plain command, such as zstd -d ARCHIVE/%f.zst.
func For(name walfile.Name, form archive.Form, layout archive.Layout) Entry {
	e := Entry{Object: name.Text + form.Suffix(), Name: name, Form: form}
	if layout >= archive.NestedLayout && form.Codec == archive.Cinch && name.HoldsWAL() {
		e.Object = folderOf(name) + "/" + e.Object
	}
	return e
}

func folderOf(name walfile.Name) string { return name.Text[:folderDigits] }

// Variant returns the entry for a second version of a file. Its digest has 40 hex digits.
func Variant(name walfile.Name, digest string, form archive.Form) Entry {
	return Entry{Object: variantFolder + "/" + name.Text + "-" + digest + form.Suffix(), Name: name, Form: form}
}

// IsVariant reports whether Variant made the entry.
func (e Entry) IsVariant() bool { return path.Dir(e.Object) == variantFolder }

// IsNested reports whether the entry lies in a subfolder of segments.
func (e Entry) IsNested() bool { return strings.Contains(e.Object, "/") && !e.IsVariant() }

// As returns the entry that holds the same file, on its own, in another form or layout.
func (e Entry) As(form archive.Form, layout archive.Layout) Entry {
	if e.IsVariant() {
		stem, _ := archive.CutForm(e.Object)
		return Entry{Object: stem + form.Suffix(), Name: e.Name, Form: form}
	}
	return For(e.Name, form, layout)
}

// Parse understands NAME[-SHA1][.CODEC][.age] in either letter case, in any folder. The
// checksum is pgBackRest's habit.
func Parse(object string) (e Entry, ok bool) {
	stem, form := archive.CutForm(path.Base(object))
	if text, checksum, _ := strings.Cut(stem, "-"); len(checksum) == 40 && isHex(checksum) {
		stem = text
	}
	name, ok := walfile.ParseAnyCase(stem)
	return Entry{Object: object, Name: name, Form: form}, ok
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdefABCDEF") == "" }

func isSegmentFolder(name string) bool { return len(name) == folderDigits && isHex(name) }

// Resembles returns the file that an object which is no entry might hold, as NAME.br would.
func Resembles(object string) (walfile.Name, bool) {
	name, rest, ok := walfile.Cut(path.Base(object))
	rest = strings.ToLower(rest)
	// pg_receivewal's NAME.gz.partial is no form of NAME. Nor are the notes that WAL-G and a server keep about it.
	isOther := strings.Contains(rest, ".partial") || strings.HasPrefix(rest, "_delta") || rest == ".json" || rest == ".ready" || rest == ".done"
	isDraft := strings.HasSuffix(rest, ".tmp") // pgBackRest and Barman are still writing it
	return name, ok && !isOther && !isDraft
}
