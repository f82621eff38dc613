package rows

import (
	"bytes"
	"errors"
)

// longestMark is the length of UTF-32's byte-order mark.
const longestMark = 4

// needsMore reports whether byteOrderMark needs more than this start of a file. No
// mark holds a newline, so a short first line from a slow pipe does not wait.
func needsMore(start []byte) bool {
	return len(start) < longestMark && bytes.IndexByte(start, '\n') < 0 || hasUTF16Mark(start) && bytes.IndexByte(start, 0) < 0
}

func hasUTF16Mark(start []byte) bool {
	return bytes.HasPrefix(start, []byte("\xFF\xFE")) || bytes.HasPrefix(start, []byte("\xFE\xFF"))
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
	// In LATIN1 the mark is two letters. But every line end of UTF-16 has a zero byte, which no table's text may hold.
	case hasUTF16Mark(start) && bytes.IndexByte(start, 0) >= 0:
		return 0, errors.New("the text is UTF-16, which the database cannot load; save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`")
	}
	return 0, nil
}
