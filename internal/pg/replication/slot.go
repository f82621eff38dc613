package replication

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// Slot is the replication slot to use. The zero value is none.
type Slot struct {
	Name                string
	Create, IfNotExists bool
}

// The failures of creating a slot.
var (
	ErrSlotUnnamed = errors.New("a slot that is to be created needs a name")
	ErrSlotExists  = errors.New("the slot cannot be created")
)

const maxSlotName = 63

// Check applies the server's own rule, which also makes the name safe in a command.
func (s Slot) Check() error {
	switch {
	case s.Create && s.Name == "":
		return ErrSlotUnnamed
	case len(s.Name) > maxSlotName || strings.Trim(s.Name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
		return fmt.Errorf("%q cannot name a slot; use up to %d lower-case letters, digits and underscores", s.Name, maxSlotName)
	}
	return nil
}

// CreateSlot makes a slot that keeps WAL from now on.
func (c *Conn) CreateSlot(ctx context.Context, slot Slot) error {
	_, err := c.row(ctx, fmt.Sprintf("CREATE_REPLICATION_SLOT %q PHYSICAL RESERVE_WAL", slot.Name), 1)
	switch {
	case !HasCode(err, DuplicateObject):
		return err
	case slot.IfNotExists:
		return nil
	}
	return fmt.Errorf("%w: %w", ErrSlotExists, err)
}

// SlotPosition returns where the WAL begins that a slot keeps, or 0 if that is unknown.
func (c *Conn) SlotPosition(ctx context.Context, name string) (walfile.LSN, error) {
	if name == "" || c.Major() < 15 {
		return 0, nil
	}
	slot, err := c.row(ctx, fmt.Sprintf("READ_REPLICATION_SLOT %q", name), 2)
	if err != nil || slot[1] == "" {
		return 0, err
	}
	return walfile.ParseLSN(slot[1])
}
