package archive

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/store"
)

// Problem is something wrong with a file, or with a row of missing ones.
type Problem struct {
	File  string `json:"file"`
	Cause string `json:"cause"`
}

// Outcome is the result of going through all files.
type Outcome struct {
	// Files is how many were dealt with and had no problem.
	Files int64 `json:"files"`
	// Problems are sorted by name.
	Problems []Problem `json:"problems"`

	mu sync.Mutex
}

// note records what became of a file. It returns the errors that would only
// repeat for every other file: those of the store, and the want of a key.
func (o *Outcome) note(a *Archive, file string, err error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err == nil:
		o.Files++
	case errors.Is(err, store.ErrAbsent): // pruned or converted since it was listed
	case errors.Is(err, seal.ErrNoIdentity), errors.Is(err, store.ErrUnreachable), isFull(err):
		return err
	default:
		o.Problems = append(o.Problems, Problem{file, withoutPath(err, a.store.Path(file))})
	}
	return nil
}

func (o *Outcome) sort() {
	o.Problems = append([]Problem{}, o.Problems...) // [] in JSON, not null
	slices.SortFunc(o.Problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Cause, b.Cause)) })
}

func withoutPath(err error, path string) string { return strings.TrimPrefix(err.Error(), path+" ") }

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
