package datadir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"os"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// ControlPath is where a data directory has pg_control.
const ControlPath = "global/pg_control"

// Control is what we use of pg_control.
type Control struct {
	SystemID uint64
	// Timeline is that of the last checkpoint.
	Timeline    uint32
	SegmentSize int64
	// Secret is random, lasts as long as the cluster, and is known only to those who can read its files.
	Secret [32]byte
	Limits xlog.Limits
}

const (
	timelineOffset = 48
	// maxControlSize is PG_CONTROL_MAX_SAFE_SIZE. The rest of the file is zeros.
	maxControlSize = 512
	// floatFormat is a constant in pg_control. The fields around it have kept their places, while earlier ones have changed.
	floatFormat = 1234567.0
)

var errControl = errors.New("pg_control is damaged, or is being written")

// ParseControl reads pg_control, and checks its CRC.
func ParseControl(content []byte) (c Control, err error) {
	le := binary.LittleEndian
	content = content[:min(len(content), maxControlSize)]
	float := bytes.Index(content, le.AppendUint64(nil, math.Float64bits(floatFormat)))
	if float < timelineOffset+len(c.Secret) {
		return c, errControl
	}
	// The CRC follows the last field, whose place depends on the version.
	table := crc32.MakeTable(crc32.Castagnoli)
	end := float + 24 + len(c.Secret)
	for end+4 <= len(content) && crc32.Checksum(content[:end], table) != le.Uint32(content[end:]) {
		end += 4
	}
	if end+4 > len(content) {
		return c, errControl
	}
	c.SystemID, c.Timeline, c.SegmentSize = le.Uint64(content), le.Uint32(content[timelineOffset:]), int64(le.Uint32(content[float+20:]))
	copy(c.Secret[:], content[end-len(c.Secret):]) // mock_authentication_nonce
	if _, err := binary.Decode(content[float-28:], le, &c.Limits); err != nil || !xlog.IsSegmentSize(c.SegmentSize) {
		return c, errControl
	}
	return c, nil
}

// ReadControl returns pg_control once its CRC holds. It tries a few times, since a running server rewrites it in place.
func (d Dir) ReadControl() (content []byte, err error) {
	for range 10 {
		if content, err = os.ReadFile(d.Path(ControlPath)); err != nil {
			return nil, err
		}
		if _, err = ParseControl(content); err == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return content, err
}

// Control reads and parses pg_control.
func (d Dir) Control() (Control, error) {
	content, err := d.ReadControl()
	if err != nil {
		return Control{}, err
	}
	return ParseControl(content)
}
