package index

import (
	"context"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// Surroundings is all that a store has of a file, and what it has after it.
type Surroundings struct {
	Holdings
	// Later is the nearest whole or partial segment that follows on the same timeline, if any.
	// Every segment of a timeline follows its history file.
	Later *Entry
}

// maxLater is how many of the following objects are compared for the nearest.
// Object stores list in order, so the first few hold it.
const maxLater = 64

// Search finds every form of a file, which Lookup does not in a folder.
//
// There it reads the names at the top and in the file's subfolder. In the nested layout that
// is one name for each 4 GiB of WAL, and a few hundred more.
func (x Index) Search(ctx context.Context, name walfile.Name) (found Surroundings, err error) {
	s := search{wanted: name, upper: name.Text[:8], lower: strings.ToLower(name.Text[:8])}
	if x.Store.Capabilities().Folders {
		err = x.each(ctx, "", s.before(), func(o storage.Object) bool { s.consider(o); return true })
	} else if s.found.Holdings, err = x.Lookup(ctx, name); err == nil && len(s.found.Entries) == 0 {
		err = x.searchAfter(ctx, &s)
	}
	// The top comes first because an upgrade moves files from there into the subfolders.
	if name.Kind != walfile.History {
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
	return s.found, err
}

func (x Index) searchAfter(ctx context.Context, s *search) error {
	seen := 0
	return x.each(ctx, s.upper, s.before(), func(o storage.Object) bool {
		if s.consider(o); s.found.Later != nil {
			seen++
		}
		return seen < maxLater
	})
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
