package archive

import (
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

const sealedSuffix = ".age"

// entry is an object of the store that holds one of PostgreSQL's files.
type entry struct {
	object string
	name   walfile.Name
	codec  Codec
	sealed bool
}

func newEntry(name walfile.Name, c Codec, sealed bool) entry {
	e := entry{object: name.Text + string(c.format()), name: name, codec: c, sealed: sealed}
	if sealed {
		e.object += sealedSuffix
	}
	return e
}

// next returns the entry of the following segment, in the same form.
func (e entry) next(segmentSize int64) entry {
	return newEntry(e.name.Next(segmentSize), e.codec, e.sealed)
}

// entryFor returns the entry that this configuration writes for a name.
func (a *Archive) entryFor(name walfile.Name) entry {
	return newEntry(name, a.config.Codec, a.config.Keys.Encrypts())
}

// parseEntry understands NAME[-SHA1][.CODEC][.age] in either letter case. The
// checksum is pgBackRest's habit.
func parseEntry(object string) (e entry, ok bool) {
	rest := object
	e.object = object
	rest, e.sealed = cutSuffixFold(rest, sealedSuffix)
	for _, form := range forms {
		if rest, ok = cutSuffixFold(rest, string(form.suffix)); ok {
			e.codec = form.codec
			break
		}
	}
	if text, checksum, _ := strings.Cut(rest, "-"); len(checksum) == 40 && strings.Trim(checksum, "0123456789abcdef") == "" {
		rest = text
	}
	e.name, ok = walfile.ParseAnyCase(rest)
	return e, ok
}

func cutSuffixFold(text, suffix string) (string, bool) {
	if at := len(text) - len(suffix); at >= 0 && strings.EqualFold(text[at:], suffix) {
		return text[:at], true
	}
	return text, false
}

// resembles returns the file that an object which is no entry might hold, as NAME.br would.
func resembles(object string) (walfile.Name, bool) {
	name, rest, ok := walfile.Cut(object)
	// pg_receivewal's NAME.gz.partial is no form of NAME.
	return name, ok && !strings.Contains(strings.ToLower(rest), ".partial")
}
