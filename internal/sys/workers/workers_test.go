package workers

import (
	"errors"
	"sync/atomic"
	"testing"
)

type worker struct{ busy atomic.Bool }

func newWorker() *worker { return new(worker) }

func TestEachTaskRunsOnceOnAWorkerOfItsOwn(t *testing.T) {
	c := New(3, newWorker)
	var runs [8][100]int
	var jobs []<-chan error
	for job := range runs {
		jobs = append(jobs, c.Start(func(own *worker) error {
			return c.Each(own, len(runs[job]), func(w *worker, i int) error {
				if w.busy.Swap(true) {
					return errors.New("two tasks share a worker")
				}
				runs[job][i]++
				w.busy.Store(false)
				return nil
			})
		}))
	}
	for job, done := range jobs {
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		for i, n := range runs[job] {
			if n != 1 {
				t.Errorf("task %d of job %d ran %d times", i, job, n)
			}
		}
	}
}

func TestFailuresComeBackAndFreeTheWorker(t *testing.T) {
	c, errTask := New(1, newWorker), errors.New("failed")
	inTask := func(fail func() error) func(*worker) error {
		return func(own *worker) error { return c.Each(own, 5, func(*worker, int) error { return fail() }) }
	}
	for _, test := range []struct {
		job  func(*worker) error
		want error
	}{
		{func(*worker) error { panic("in a job") }, ErrPanic},
		{inTask(func() error { panic("in a task") }), ErrPanic},
		{inTask(func() error { return errTask }), errTask},
		{func(own *worker) error { return c.Each(own, 0, nil) }, nil},
	} {
		if err := <-c.Start(test.job); !errors.Is(err, test.want) {
			t.Errorf("got %v, want %v", err, test.want)
		}
	}
}
