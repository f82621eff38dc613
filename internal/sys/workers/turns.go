package workers

import "sync"

// Turns lets those of a row of parallel tasks that need it run in order. The zero value is ready.
type Turns struct{ last chan struct{} }

// Next is called for each task in order, from one goroutine. The task calls wait if all
// earlier ones must have ended before it goes on, and calls end at least once.
func (t *Turns) Next() (wait, end func()) {
	earlier, own := t.last, make(chan struct{})
	t.last = own
	wait = func() {
		if earlier != nil {
			<-earlier
		}
	}
	return wait, sync.OnceFunc(func() {
		go func() {
			wait()
			close(own)
		}()
	})
}
