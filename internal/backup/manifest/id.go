package manifest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// ID names a backup. It is the second in which that began, and 16 random bits.
type ID uint64

const idTime = "20060102T150405Z"

// NewID returns an ID that sorts after last, even if the clock has been set back.
func NewID(now time.Time, last ID) ID {
	return max(ID(now.Unix())<<16|ID(rand.N(1<<15)), last+1+ID(rand.N(1<<8)))
}

func (id ID) String() string {
	return fmt.Sprintf("%s-%04x", time.Unix(int64(id>>16), 0).UTC().Format(idTime), uint16(id))
}

// ParseID reads what String writes.
func ParseID(text string) (ID, error) {
	timeText, randomText, _ := strings.Cut(text, "-")
	began, _ := time.Parse(idTime, timeText)
	random, _ := strconv.ParseUint(randomText, 16, 16)
	if id := ID(began.Unix())<<16 | ID(random); began.Unix() > 0 && id.String() == text {
		return id, nil
	}
	return 0, fmt.Errorf("%q is not a backup's ID, such as 20260301T020000Z-1a2b", text)
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

func (b Bundle) String() string { return fmt.Sprintf("%s.%06d", b.Run, b.Number) }

// ParseBundle reads what String writes.
func ParseBundle(text string) (Bundle, bool) {
	runText, numberText, _ := strings.Cut(text, ".")
	run, _ := ParseID(runText)
	number, _ := strconv.ParseUint(numberText, 10, 32)
	b := Bundle{run, uint32(number)}
	return b, run != 0 && b.String() == text
}
