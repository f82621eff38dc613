package bundle

import "bytes"

// HasFooter reports whether stored ends as a bundle does, which takes no key to tell.
func HasFooter(stored []byte) bool {
	return len(stored) >= footerSize && bytes.HasSuffix(stored, []byte(footerMagic))
}
