package rows

import (
	"bytes"
	"errors"
)

// longestMark is the length of UTF-32's byte-order mark.
const longestMark = 4

// mayHoldPartOfMark reports whether more bytes are needed to recognise a mark. No
// mark holds a newline, so a short first line from a slow pipe does not wait.
func mayHoldPartOfMark(start []byte) bool {
	return len(start) < longestMark && bytes.IndexByte(start, '\n') < 0
}

// byteOrderMark returns the length of the UTF-8 mark at the start of a file, or
// 0. It refuses encodings that no table can be declared with.
func byteOrderMark(start []byte) (int, error) {
	has := func(mark string) bool { return bytes.HasPrefix(start, []byte(mark)) }
	switch {
	case has("\xEF\xBB\xBF"):
		return 3, nil
	case has("\xFF\xFE\x00\x00"), has("\x00\x00\xFE\xFF"):
		return 0, errors.New("the text is UTF-32, which the database cannot load; convert it with `iconv -f UTF-32 -t UTF-8`")
	case has("\xFF\xFE"), has("\xFE\xFF"):
		return 0, errors.New("the text is UTF-16, which the database cannot load; save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`")
	}
	return 0, nil
}
