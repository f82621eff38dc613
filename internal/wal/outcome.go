package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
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
	// Warnings are about what keeps no recovery from working, and yet should be known.
	Warnings []string `json:"warnings"`

	mu sync.Mutex
}

// note records what became of a file. It returns the errors that would only
// repeat for every other file: those of the store and of $TMPDIR, and the want of a key.
func (o *Outcome) note(a *Archive, file string, err error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err == nil:
		o.Files++
	case errors.Is(err, errMoved): // pruned or converted since it was listed
	case errors.Is(err, seal.ErrNoIdentity), errors.Is(err, storage.ErrUnreachable), errors.Is(err, context.Canceled), errors.Is(err, spill.ErrNoRoom), isFull(err):
		return err
	default:
		o.Problems = append(o.Problems, Problem{file, withoutPath(err, a.core.Store.Path(file))})
	}
	return nil
}

// newOutcome starts with the objects that a fetch would not understand.
func (a *Archive) newOutcome(c *census) *Outcome {
	o := &Outcome{Problems: []Problem{}, Warnings: []string{}} // [] in JSON, not null
	for _, object := range c.unreadable {
		_ = o.note(a, object, a.unreadableForm(object))
	}
	return o
}

func (o *Outcome) problem(file, format string, args ...any) {
	o.Problems = append(o.Problems, Problem{file, fmt.Sprintf(format, args...)})
}

func (o *Outcome) warn(format string, args ...any) {
	o.Warnings = append(o.Warnings, fmt.Sprintf(format, args...))
}

func (o *Outcome) sort() {
	slices.SortFunc(o.Problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Cause, b.Cause)) })
	o.Problems = slices.Compact(o.Problems) // a pack's fault is met with each of its segments
}

func withoutPath(err error, path string) string { return strings.TrimPrefix(err.Error(), path+" ") }

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
