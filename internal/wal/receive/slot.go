package receive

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

const maxSlotName = 63

// check applies the server's own rule, which also makes the name safe in a command.
func (s Slot) check() error {
	switch {
	case s.Create && s.Name == "":
		return errors.New("--create-slot needs a name; give one with --slot")
	case len(s.Name) > maxSlotName || strings.Trim(s.Name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
		return fmt.Errorf("%q cannot name a slot; use up to %d lower-case letters, digits and underscores", s.Name, maxSlotName)
	}
	return nil
}

// CreateSlot makes a slot that keeps WAL from now on, and receives nothing.
func CreateSlot(ctx context.Context, server Server, slot Slot) error {
	if err := slot.check(); err != nil {
		return err
	}
	c, err := connect(ctx, server, DefaultTimeout)
	if err != nil {
		return err
	}
	defer c.close()
	return c.createSlot(ctx, slot)
}

func (c *conn) createSlot(ctx context.Context, slot Slot) error {
	_, err := c.row(ctx, fmt.Sprintf("CREATE_REPLICATION_SLOT %q PHYSICAL RESERVE_WAL", slot.Name), 1)
	switch {
	case !hasCode(err, duplicateObject):
		return err
	case slot.IfNotExists:
		return nil
	}
	return fmt.Errorf("%w; add --if-not-exists to use it", err)
}

// slotPosition returns where the WAL begins that a slot keeps, or 0 if that is unknown.
func (c *conn) slotPosition(ctx context.Context, name string) (walfile.LSN, error) {
	if name == "" || c.major() < 15 {
		return 0, nil
	}
	slot, err := c.row(ctx, fmt.Sprintf("READ_REPLICATION_SLOT %q", name), 2)
	if err != nil || slot[1] == "" {
		return 0, err
	}
	return walfile.ParseLSN(slot[1])
}
