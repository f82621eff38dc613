package index

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// Surroundings is all that a store has of a file, and what it has after it.
type Surroundings struct {
	Holdings
	// Later is the nearest whole or partial segment that follows on the same timeline, if any.
	// Every segment of a timeline follows its history file. Packs in later subfolders are passed over.
	Later *Entry
}

// maxLater is how many objects are read from shortly before the wanted one on. Object
// stores list in order, so these hold all its forms and the nearest that follows.
const maxLater = 256

// Search finds every form of a file, which Lookup does not in a folder.
//
// There it reads the names at the top and in the file's subfolder. In the nested layout that
// is one name for each 4 GiB of WAL, and a few hundred more.
func (x Index) Search(ctx context.Context, name walfile.Name) (found Surroundings, err error) {
	s := search{wanted: name, upper: name.Text[:8], lower: strings.ToLower(name.Text[:8])}
	if !x.Store.Capabilities().Folders {
		err = x.searchByPrefix(ctx, &s)
	} else if err = x.each(ctx, "", s.before(), func(o storage.Object) bool { s.consider(o); return true }); name.Kind != walfile.History {
		// The top comes first because an upgrade moves files from there into the subfolders.
		s.folders = append(s.folders, folderOf(name))
	}
	slices.Sort(s.folders)
	for _, folder := range slices.Compact(s.folders) {
		isLater := name.Kind == walfile.History || folder > folderOf(name)
		if err != nil || isLater && (len(s.found.Entries) > 0 || s.found.Later != nil && folder > folderOf(s.found.Later.Name)) {
			break
		}
		err = x.each(ctx, folder+"/", folder+"/"+s.before(), func(o storage.Object) bool { s.consider(o); return true })
	}
	if err != nil {
		return s.found, err
	}
	// Last, because a pack is there before its segments go.
	packs, err := x.packsNear(ctx, name)
	s.found.considerPacks(packs, name)
	for _, p := range packs {
		if p.First.Place > name.Place && (s.found.Later == nil || p.First.Place < s.found.Later.Name.Place) {
			s.found.Later = new(p.Entry(p.First))
		}
	}
	return s.found, err
}

// searchByPrefix makes its requests side by side. It leaves the later subfolders to the caller.
func (x Index) searchByPrefix(ctx context.Context, s *search) error {
	var requests errgroup.Group
	var mu sync.Mutex
	list := func(prefix, after string) {
		requests.Go(func() error {
			seen := 0
			return x.each(ctx, prefix, after, func(o storage.Object) bool {
				mu.Lock()
				defer mu.Unlock()
				if s.consider(o); !o.Folder {
					seen++
				}
				return seen < maxLater
			})
		})
	}
	list(s.upper, s.before())
	if lower := strings.ToLower(s.wanted.Text); lower != s.wanted.Text {
		list(lower, "")
	}
	if s.wanted.Kind != walfile.History {
		list(folderOf(s.wanted)+"/", folderOf(s.wanted)+"/"+s.before())
	}
	return requests.Wait()
}

type search struct {
	wanted       walfile.Name
	upper, lower string // the digits of its timeline
	found        Surroundings
	folders      []string // that may hold it or later segments
}

// before returns a name that sorts shortly before all that concerns the search, in either letter case.
func (s *search) before() string {
	if s.wanted.Kind == walfile.History {
		return s.upper
	}
	return s.wanted.Segment().Text[:23] // all but the last digit
}

func (s *search) consider(o storage.Object) {
	base, isHistory := o.Name[strings.LastIndexByte(o.Name, '/')+1:], s.wanted.Kind == walfile.History
	if !strings.HasPrefix(base, s.upper) && !strings.HasPrefix(base, s.lower) {
		return
	}
	if o.Folder && isSegmentFolder(o.Name) {
		s.folders = append(s.folders, o.Name)
		return
	}
	s.found.consider(o.Name, s.wanted)
	e, ok := Parse(o.Name)
	if ok && e.Name.HoldsWAL() && (isHistory || e.Name.Place > s.wanted.Place) && (s.found.Later == nil || e.Name.Place < s.found.Later.Name.Place) {
		s.found.Later = &e
	}
}
