package column

// stack lends scratch slices to nested operations, so that coding a block
// allocates nothing once a few have been coded.
type stack[T any] struct {
	memory []T
	used   int
}

// take returns n values of any content, which are valid until release.
func (s *stack[T]) take(n int) []T {
	if s.used+n > len(s.memory) {
		// Slices that are lent out keep the old memory alive.
		s.memory = make([]T, 3*(s.used+n))
	}
	s.used += n
	return s.memory[s.used-n : s.used : s.used]
}

// release frees all that was taken since used had the value mark.
func (s *stack[T]) release(mark int) { s.used = mark }

// Resize returns n values of any content, in old's memory if that is enough.
func Resize[T any](old []T, n int) []T {
	if n > cap(old) {
		return make([]T, n, n+n/2)
	}
	return old[:n]
}
