package column

// stack lends scratch slices to nested operations, so that coding a block
// allocates nothing once a few have been coded.
type stack[T any] struct {
	// used counts through the segments as if they lay end to end.
	segments [][]T
	used     int
}

// take returns n values of any content, which are valid until release.
func (s *stack[T]) take(n int) []T {
	const smallest = 1024
	start := 0
	for _, segment := range s.segments {
		if at := max(s.used-start, 0); at+n <= len(segment) {
			s.used = start + at + n
			return segment[at : at+n : at+n]
		}
		start += len(segment)
	}
	size := max(n+n/8, start/4, smallest)
	if s.used == 0 {
		// Nothing is lent out, so one segment can replace them all.
		s.segments, size, start = nil, max(size, start), 0
	}
	segment := make([]T, size)
	s.segments, s.used = append(s.segments, segment), start+n
	return segment[:n:n]
}

// release frees all that was taken since used had the value mark.
func (s *stack[T]) release(mark int) { s.used = mark }

// Resize returns n values of any content, in old's memory if that is enough.
func Resize[T any](old []T, n int) []T {
	if n > cap(old) {
		return make([]T, n, n+n/8)
	}
	return old[:n]
}
