package table

import (
	"encoding/hex"
	"slices"
	"strconv"
)

// A cellType turns cells into pairs of numbers. It parses only what it formats
// back to the same bytes, and formats any pair. The values reach the link.
type cellType uint8

const (
	untyped cellType = iota
	decimal
	timestamp
	uuid
	bigEndian
	templated // has slots in place of numbers
)

// value is a parsed cell. Its minor part is mostly the same all down a column.
type value struct{ major, minor uint64 }

func (t cellType) parse(cell []byte) (value, bool) {
	switch t {
	case decimal:
		return parseDecimal(cell)
	case timestamp:
		return parseTimestamp(cell)
	case uuid:
		return parseUUID(cell)
	case bigEndian:
		return parseBigEndian(cell)
	default:
		return value{}, false
	}
}

func (t cellType) format(dst []byte, v value) []byte {
	switch t {
	case decimal:
		return appendDecimal(dst, v)
	case timestamp:
		return appendTimestamp(dst, v)
	case uuid:
		return appendUUID(dst, v)
	case bigEndian:
		size := min(v.minor, 8)
		return be.AppendUint64(dst, v.major<<(64-8*size))[:len(dst)+int(size)]
	default:
		return dst
	}
}

const (
	maxDigits = 18
	// decimalZero keeps negative numbers below the others.
	decimalZero = 1 << 60
)

// readDigits continues n with the digits that start b, and returns what follows them.
func readDigits(n uint64, b []byte) (uint64, []byte) {
	for i, c := range b {
		if c -= '0'; c > 9 {
			return n, b[i:]
		}
		n = 10*n + uint64(c)
	}
	return n, nil
}

// parseDecimal returns a number's digits, and how many of them follow the point.
func parseDecimal(cell []byte) (v value, ok bool) {
	negative := len(cell) > 0 && cell[0] == '-'
	if negative {
		cell = cell[1:]
	}
	n, rest := readDigits(0, cell)
	whole := len(cell) - len(rest)
	if whole == 0 || whole > 1 && cell[0] == '0' {
		return v, false
	}
	if len(rest) > 1 && rest[0] == '.' {
		v.minor = uint64(len(rest) - 1)
		n, rest = readDigits(n, rest[1:])
	}
	if v.major = decimalZero + n; negative {
		v.major = decimalZero - n
	}
	return v, len(rest) == 0 && whole+int(v.minor) <= maxDigits && (n > 0 || !negative)
}

func appendDecimal(dst []byte, v value) []byte {
	n, scale := v.major-decimalZero, int(min(v.minor, maxDigits))
	if v.major < decimalZero {
		dst, n = append(dst, '-'), -n
	}
	if scale == 0 {
		return strconv.AppendUint(dst, n, 10)
	}
	unit := powerOfTen(scale)
	return appendDigits(append(strconv.AppendUint(dst, n/unit, 10), '.'), n%unit, scale)
}

func powerOfTen(exponent int) uint64 {
	power := uint64(1)
	for range exponent {
		power *= 10
	}
	return power
}

// appendDigits appends the last count digits of n.
func appendDigits(dst []byte, n uint64, count int) []byte {
	start := len(dst)
	dst = slices.Grow(dst, count)[:start+count]
	for i := len(dst) - 1; i >= start; i-- {
		dst[i], n = '0'+byte(n%10), n/10
	}
	return dst
}

const uuidSize = 36

// hexValues has, from '0' on, the value of each lower-case hex digit, and more for other bytes.
const hexValues = "\x00\x01\x02\x03\x04\x05\x06\x07\x08\x09_______________________________________\x0a\x0b\x0c\x0d\x0e\x0f_________"

func parseUUID(cell []byte) (v value, ok bool) {
	if len(cell) != uuidSize || cell[8] != '-' || cell[13] != '-' || cell[18] != '-' || cell[23] != '-' {
		return v, false
	}
	var seen byte
	read := func(n uint64, digits []byte) uint64 {
		for _, c := range digits {
			nibble := hexValues[min(c-'0', 63)]
			n, seen = n<<4|uint64(nibble), seen|nibble
		}
		return n
	}
	v = value{read(read(read(0, cell[:8]), cell[9:13]), cell[14:18]), read(read(0, cell[19:23]), cell[24:])}
	return v, seen < 16
}

func appendUUID(dst []byte, v value) []byte {
	var b [16]byte
	be.PutUint64(b[:], v.major)
	be.PutUint64(b[8:], v.minor)
	for _, group := range [...][]byte{b[:4], b[4:6], b[6:8], b[8:10]} {
		dst = append(hex.AppendEncode(dst, group), '-')
	}
	return hex.AppendEncode(dst, b[10:])
}

// parseBigEndian reads the binary form of integers, floats and times.
func parseBigEndian(cell []byte) (value, bool) {
	switch len(cell) {
	case 2:
		return value{uint64(be.Uint16(cell)), 2}, true
	case 4:
		return value{uint64(be.Uint32(cell)), 4}, true
	case 8:
		return value{be.Uint64(cell), 8}, true
	default:
		return value{}, false
	}
}
