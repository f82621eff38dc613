package archive

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// holdings is what a search has found of one file.
type holdings struct {
	entries []entry
	// stranger is an object that might hold the file in an unknown form.
	stranger string
}

func (h *holdings) consider(object string, wanted walfile.Name) {
	if e, ok := parseEntry(object); ok {
		if e.name == wanted && !slices.Contains(h.entries, e) {
			h.entries = append(h.entries, e)
			slices.SortFunc(h.entries, func(a, b entry) int { return cmp.Compare(a.codec.rank(), b.codec.rank()) })
		}
	} else if name, ok := resembles(object); ok && name == wanted {
		h.stranger = object
	}
}

// lookup finds the usual forms of a file, in a time that does not grow with the archive.
func (a *Archive) lookup(name walfile.Name) (holdings, error) {
	return a.lookupSpelt(name, slices.Compact([]string{name.Text, strings.ToLower(name.Text)})...)
}

func (a *Archive) lookupSpelt(name walfile.Name, spellings ...string) (found holdings, err error) {
	var endings []string
	for _, form := range forms {
		suffix := string(form.suffix)
		endings = append(endings, slices.Compact([]string{suffix + sealedSuffix, suffix, strings.ToUpper(suffix)})...)
	}
	objects := make([][]string, len(spellings))
	var requests errgroup.Group
	for i, stem := range spellings {
		requests.Go(func() (err error) {
			objects[i], err = a.store.Lookup(stem, endings)
			return err
		})
	}
	err = requests.Wait()
	for _, object := range slices.Concat(objects...) {
		found.consider(object, name)
	}
	return found, err
}

// holds reports whether the store surely has an entry.
func (a *Archive) holds(e entry) bool {
	found, _ := a.store.Lookup(e.object, []string{""})
	return slices.Contains(found, e.object)
}

// search finds every form of a file. In a folder it has to read all names.
func (a *Archive) search(name walfile.Name) (found holdings, err error) {
	if a.store.Remote() {
		return a.lookup(name)
	}
	for object, err := range a.store.List() {
		if err != nil {
			return found, err
		}
		if len(object.Name) >= len(name.Text) && strings.EqualFold(object.Name[:len(name.Text)], name.Text) {
			found.consider(object.Name, name)
		}
	}
	return found, nil
}

// entries yields every entry, in no order. It ends at the first error.
func (a *Archive) entries() iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for object, err := range a.store.List() {
			if e, ok := parseEntry(object.Name); (ok || err != nil) && !yield(e, err) {
				return
			}
		}
	}
}

// maxRounds bounds how often a file is looked for anew because Convert has just moved it.
const maxRounds = 5

var errRestless = errors.New("the archive lists the file but does not give it; try again, and check the store")

// Has reports whether the archive holds a file. It does not read it.
func (a *Archive) Has(name walfile.Name) (bool, error) {
	found, err := a.lookup(name)
	return len(found.entries) > 0, err
}

// Newest returns the last segment, by position and then by timeline, of those that accept takes.
func (a *Archive) Newest(accept func(walfile.Name) bool) (newest walfile.Name, found bool, err error) {
	for e, err := range a.entries() {
		if err != nil {
			return newest, false, err
		}
		n := e.name
		if n.Kind == walfile.Segment && (!found || n.Place > newest.Place || n.Place == newest.Place && n.Timeline > newest.Timeline) && accept(n) {
			newest, found = n, true
		}
	}
	return newest, found, nil
}
