package toast

import (
	"bytes"
	"encoding/binary"
)

// A jsonb container is a header, an entry with the type and length of each element, and the
// elements. The entries break up the strings that repeat, and say only what a terminator would.
// So the flat form has none: each element is a tag, or a string and a zero.

// Bits of a container's header and of its entries, from jsonb.h.
const (
	countMask = 1<<28 - 1
	isObject  = 2 << 28
	isArray   = 4 << 28

	typeShift = 28
	hasOffset = 1 << 31 // the entry has the element's end, and not its length
	// offsetStride is how often an entry has that.
	offsetStride = 32
)

// The types of entries. In the flat form they are tags too, and reach disk.
const (
	typeString = iota
	typeNumeric
	typeFalse
	typeTrue
	typeNull
	typeContainer
)

// maxNesting is how many containers may enclose another. It reaches disk.
const maxNesting = 64

// MayBeJSONB reports whether b starts like a jsonb object or array.
func MayBeJSONB(b []byte) bool {
	return len(b) >= 8 && b[2] == 0 && (b[3] == isObject>>24 || b[3] == isArray>>24) && b[7]&(hasOffset>>24) != 0
}

// Flatten returns the flat form of b, if b is a jsonb object or array that comes back from it.
// The result is shorter than b, and valid until the next call of Flatten.
func (c *Compressor) Flatten(b []byte) ([]byte, bool) {
	ok := false
	if MayBeJSONB(b) {
		c.flat, ok = appendFlat(c.flat[:0], b, 0)
	}
	if !ok || len(c.flat) >= len(b) {
		return nil, false
	}
	rebuilt, rest, ok := c.Unflatten(c.flat, len(b))
	return c.flat, ok && len(rest) == 0 && bytes.Equal(rebuilt, b)
}

func appendFlat(dst, b []byte, depth int) (_ []byte, ok bool) {
	if len(b) < 4 || depth > maxNesting {
		return dst, false
	}
	header := le.Uint32(b)
	count, object := int(header&countMask), int(header&isObject/isObject)
	dst, count = binary.AppendUvarint(dst, uint64(count<<1|object)), count<<object
	if 4+4*count > len(b) {
		return dst, false
	}
	data, start := b[4+4*count:], 0
	for i := range count {
		entry := le.Uint32(b[4+4*i:])
		end, kind := int(entry&countMask), byte(entry>>typeShift&7)
		if entry&hasOffset == 0 {
			end += start
		}
		if kind == typeNumeric || kind == typeContainer {
			start += -start & 3
		}
		if end < start || end > len(data) {
			return dst, false
		}
		switch element := data[start:end]; {
		case kind == typeString:
			dst = append(append(dst, element...), 0)
		case kind == typeNumeric && len(element) >= 4:
			dst = append(append(dst, kind, byte(len(element)-4)), element[4:]...)
		case kind == typeContainer:
			if dst, ok = appendFlat(append(dst, kind), element, depth+1); !ok {
				return dst, false
			}
		default:
			dst = append(dst, kind)
		}
		start = end
	}
	return dst, true
}

// Unflatten returns the jsonb whose flat form starts flat, and the bytes that follow that form. It
// fails if the jsonb would have more than limit bytes. The result is valid until the next call.
func (c *Compressor) Unflatten(flat []byte, limit int) (jsonb, rest []byte, ok bool) {
	c.jsonb, rest, ok = appendContainer(c.jsonb[:0], flat, limit, 0)
	return c.jsonb, rest, ok && len(c.jsonb) <= limit
}

func appendContainer(dst, flat []byte, limit, depth int) (_, rest []byte, ok bool) {
	head, n := binary.Uvarint(flat)
	count := head >> 1 << (head & 1)
	if n <= 0 || depth > maxNesting || count > countMask || len(dst)+4*int(count) > limit {
		return dst, nil, false
	}
	dst, flat = le.AppendUint32(dst, uint32(head>>1)|isArray>>(head&1)), flat[n:]
	entries := len(dst)
	dst = append(dst, make([]byte, 4*count)...)
	data := len(dst)
	for i := range int(count) {
		if len(flat) == 0 {
			return dst, nil, false
		}
		start, kind := len(dst), flat[0]
		if kind == typeNumeric || kind == typeContainer {
			dst = le.AppendUint32(dst, 0)[:start+-start&3]
		}
		switch kind {
		case typeFalse, typeTrue, typeNull:
			flat = flat[1:]
		case typeNumeric:
			if len(flat) < 2 || len(flat) < 2+int(flat[1]) {
				return dst, nil, false
			}
			size := int(flat[1])
			dst, flat = append(le.AppendUint32(dst, uint32(4+size)<<2), flat[2:2+size]...), flat[2+size:]
		case typeContainer:
			if dst, flat, ok = appendContainer(dst, flat[1:], limit, depth+1); !ok {
				return dst, nil, false
			}
		default:
			size := bytes.IndexByte(flat, 0)
			if size < 0 {
				return dst, nil, false
			}
			dst, flat, kind = append(dst, flat[:size]...), flat[size+1:], typeString
		}
		entry := uint32(len(dst) - start)
		if i%offsetStride == 0 {
			entry = uint32(len(dst)-data) | hasOffset
		}
		le.PutUint32(dst[entries+4*i:], entry|uint32(kind)<<typeShift)
	}
	return dst, flat, true
}
