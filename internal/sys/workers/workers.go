// Package workers shares a fixed number of workers between jobs, and between the
// tasks of one job. A worker is a value that holds one goroutine's buffers.
package workers

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Pool lets at most one goroutine per worker run at a time.
type Pool[W any] struct {
	idle chan *W
}

// New returns a pool of size workers, each made by newWorker.
func New[W any](size int, newWorker func() *W) *Pool[W] {
	c := &Pool[W]{idle: make(chan *W, size)}
	for range size {
		c.idle <- newWorker()
	}
	return c
}

// Start runs job in the background as soon as a worker is idle. The channel
// delivers its error, or its panic as an error.
func (c *Pool[W]) Start(job func(*W) error) <-chan error {
	done := make(chan error, 1)
	go func() {
		w := <-c.idle
		err := Catch(func() error { return job(w) })
		c.idle <- w
		done <- err
	}()
	return done
}

// Each runs tasks 0 to n-1 and returns one of their errors, if any. A job calls
// it with its own worker; others join in as they fall idle.
func (c *Pool[W]) Each(own *W, n int, task func(w *W, i int) error) error {
	var (
		next    atomic.Int64
		failure atomic.Pointer[error]
		helpers sync.WaitGroup
	)
	work := func(w *W) {
		err := Catch(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := task(w, i); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			failure.CompareAndSwap(nil, &err)
			next.Store(int64(n))
		}
	}
	allTaken := make(chan struct{})
	for range min(n, cap(c.idle)) - 1 {
		helpers.Go(func() {
			select {
			case w := <-c.idle:
				work(w)
				c.idle <- w
			case <-allTaken:
			}
		})
	}
	work(own)
	close(allTaken)
	helpers.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

// ErrPanic is in the error of a job or task that panicked.
var ErrPanic = errors.New("internal fault, please report it")

// Catch returns f's panic as an error, since no caller could recover one on another goroutine.
func Catch(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", ErrPanic, cause, debug.Stack())
		}
	}()
	return f()
}
