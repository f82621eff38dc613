package walfile

import (
	"errors"
	"fmt"
	"strings"
)

// BackupLabel is what a backup_label or a .backup file says of a base backup.
type BackupLabel struct {
	// First is the segment that holds Start.
	First Name
	// Stop is 0 in a backup_label, which is written before the backup ends.
	Start, Stop LSN
	// Checkpoint is where the record is whose replay begins at Start.
	Checkpoint LSN
}

var errLabel = errors.New("it does not begin with START WAL LOCATION, as a backup's label does")

// ParseBackupLabel reads a backup_label or a .backup file.
func ParseBackupLabel(text string) (label BackupLabel, err error) {
	// Only the first lines count: later ones hold the user's own text.
	first, rest, _ := strings.Cut(strings.TrimPrefix(text, "\uFEFF"), "\n")
	var ok bool
	if label.Start, label.First, ok = parseLocation(first, "START"); !ok {
		return label, errLabel
	}
	second, third, _ := strings.Cut(rest, "\n")
	if label.Stop, _, ok = parseLocation(second, "STOP"); ok {
		second, _, _ = strings.Cut(third, "\n")
	}
	label.Checkpoint, _ = ParseLSN(strings.TrimSpace(strings.TrimPrefix(second, "CHECKPOINT LOCATION:")))
	return label, nil
}

func parseLocation(line, which string) (LSN, Name, bool) {
	var position, file string
	if _, err := fmt.Sscanf(line, which+" WAL LOCATION: %s (file %24s)", &position, &file); err != nil {
		return 0, Name{}, false
	}
	lsn, lsnErr := ParseLSN(position)
	name, nameErr := Parse(file)
	return lsn, name, lsnErr == nil && nameErr == nil && name.Kind == Segment
}
