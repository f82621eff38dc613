package index

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// Index looks for WAL files in a store.
type Index struct{ Store storage.Store }

// Holdings is what has been found of one file.
type Holdings struct {
	// Entries are in the order in which a fetch prefers them.
	Entries []Entry
	// Unreadable is an object that might hold the file in a form that we do not know.
	Unreadable string
}

func (h *Holdings) consider(object string, wanted walfile.Name) {
	if base := path.Base(object); len(base) < len(wanted.Text) || !strings.EqualFold(base[:len(wanted.Text)], wanted.Text) {
		return
	}
	if e, ok := Parse(object); ok {
		if e.Name == wanted {
			h.add(e)
		}
	} else if name, ok := Resembles(object); ok && name == wanted {
		h.Unreadable = object
	}
}

func (h *Holdings) considerPacks(packs []Pack, wanted walfile.Name) {
	for _, p := range packs {
		if p.holds(wanted) {
			h.add(p.Entry(wanted))
		}
	}
}

func (h *Holdings) add(e Entry) {
	if !slices.Contains(h.Entries, e) {
		h.Entries = append(h.Entries, e)
		slices.SortFunc(h.Entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Object, b.Object)) })
	}
}

// rank puts packs last. A single segment is quicker to read, and may be there to mend a pack.
func (e Entry) rank() int {
	if e.Packed {
		return math.MaxInt
	}
	return e.Codec.Rank()
}

// Aliases returns the objects under which any pgcinch might write a file.
func Aliases(name walfile.Name) (objects []string) {
	for form := range archive.Forms() {
		objects = append(objects, For(name, form, archive.FlatLayout).Object, For(name, form, archive.NewestLayout).Object)
	}
	return slices.Compact(objects)
}

// usualObjects adds the other letter case, and Barman's names.
func usualObjects(name walfile.Name) []string {
	objects, lower := Aliases(name), strings.ToLower(name.Text)
	for form := range archive.Forms() {
		if objects = append(objects, lower+form.Suffix()); !form.Sealed {
			objects = append(objects, name.Text+strings.ToUpper(form.Suffix()))
		}
	}
	if name.Kind != walfile.History {
		objects = append(objects, folderOf(name)+"/"+name.Text)
	}
	slices.Sort(objects)
	return slices.Compact(objects)
}

// maxRequests is how many small requests are under way at once.
const maxRequests = 32

// Lookup finds the usual forms of a file, in a time that does not grow with the archive.
// It looks twice for a segment, since one that is being packed or unpacked can hide from one look.
func (x Index) Lookup(ctx context.Context, name walfile.Name) (Holdings, error) {
	found, err := x.Glance(ctx, name)
	if err != nil || len(found.Entries) > 0 || name.Kind != walfile.Segment {
		return found, err
	}
	return x.Glance(ctx, name)
}

// Glance is one look of Lookup, for a caller to whom a miss is harmless.
func (x Index) Glance(ctx context.Context, name walfile.Name) (found Holdings, err error) {
	can := x.Store.Capabilities()
	var mu sync.Mutex
	consider := func(object string) {
		mu.Lock()
		defer mu.Unlock()
		found.consider(object, name)
	}
	probe := func(object string) error {
		// Whatever is wrong with an object that is there shows when it is read.
		if _, err := x.Store.Stat(ctx, object); errors.Is(err, storage.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		consider(object)
		return nil
	}
	var requests errgroup.Group
	requests.SetLimit(maxRequests)
	switch {
	case can.Folders && !can.Latency:
		for _, object := range usualObjects(name) {
			if err := probe(object); err != nil {
				return found, err
			}
		}
	case can.Folders:
		for _, object := range usualObjects(name) {
			requests.Go(func() error { return probe(object) })
		}
	default:
		prefixes := slices.Compact([]string{name.Text, strings.ToLower(name.Text)})
		if name.Kind != walfile.History {
			prefixes = append(prefixes, folderOf(name)+"/"+name.Text)
		}
		for _, prefix := range prefixes {
			requests.Go(func() error {
				return x.each(ctx, prefix, "", func(o storage.Object) bool { consider(o.Name); return true })
			})
		}
	}
	packs, err := x.packsNear(ctx, name)
	err = cmp.Or(requests.Wait(), err)
	found.considerPacks(packs, name)
	return found, err
}

// each lists objects and folders until visit returns false.
func (x Index) each(ctx context.Context, prefix, after string, visit func(storage.Object) bool) error {
	for object, err := range x.Store.List(ctx, prefix, after) {
		if err != nil || !visit(object) {
			return err
		}
	}
	return nil
}

// Has reports whether the store holds a file in one of the usual forms.
func (x Index) Has(ctx context.Context, name walfile.Name) (bool, error) {
	found, err := x.Lookup(ctx, name)
	return len(found.Entries) > 0, err
}
