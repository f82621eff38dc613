package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/storage"
)

const (
	drillFolder = summaryFolder + "drills/"
	drillLayout = "20060102T150405Z.json"
	// maxDrillError keeps a result within what storage.ReadSmall reads, even if JSON escapes every byte.
	maxDrillError = 600
)

// Drill is the result of a trial recovery.
type Drill struct {
	// Backup is 0 if the drill failed before it had chosen one.
	Backup          manifest.ID `json:"backup,omitzero"`
	Started         time.Time   `json:"started"`
	OK              bool        `json:"ok"`
	Error           string      `json:"error"`
	RestoreSeconds  float64     `json:"restore_seconds"`
	RecoverySeconds float64     `json:"recovery_seconds"`
	CheckSeconds    float64     `json:"check_seconds"`
}

// RecordDrill stores a result, in the clear. Of drills that start in one second, each takes the next free name.
func (a *Archive) RecordDrill(ctx context.Context, d Drill) error {
	if len(d.Error) > maxDrillError {
		d.Error = strings.ToValidUTF8(d.Error[:maxDrillError], "") + "…"
	}
	content, err := json.Marshal(d)
	if err != nil {
		return err
	}
	for named := d.Started.UTC(); ; named = named.Add(time.Second) {
		if err := storage.Put(ctx, a.core.Store, drillFolder+named.Format(drillLayout), string(content)+"\n"); !errors.Is(err, storage.ErrExists) {
			return err
		}
	}
}

// LastDrill returns the result of the drill that started last, or nil if there is none.
func (a *Archive) LastDrill(ctx context.Context) (*Drill, error) {
	var last string
	for object, err := range a.core.Store.List(ctx, drillFolder, "") {
		if err != nil {
			return nil, err
		}
		if _, err := time.Parse(drillLayout, strings.TrimPrefix(object.Name, drillFolder)); err == nil {
			last = max(last, object.Name)
		}
	}
	if last == "" {
		return nil, nil
	}
	content, err := storage.ReadSmall(ctx, a.core.Store, last)
	if err != nil {
		return nil, err
	}
	var d Drill
	if err := json.Unmarshal([]byte(content), &d); err != nil {
		return nil, fmt.Errorf("%s cannot be read as a drill's result: %w", a.core.Store.Path(last), err)
	}
	return &d, nil
}
