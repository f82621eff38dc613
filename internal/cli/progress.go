package cli

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	progressDelay       = 500 * time.Millisecond // short work shows no bar
	progressInterval    = 100 * time.Millisecond
	progressLogInterval = 10 * time.Second
)

// bar is a progress bar on standard error.
type bar struct {
	*mpb.Bar
	screen *mpb.Progress
}

func newBar(label string, total int64, style mpb.BarFillerBuilder, amount decor.Decorator) *bar {
	screen := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithRefreshRate(progressInterval))
	return &bar{screen.New(total, style, mpb.BarRemoveOnComplete(), mpb.PrependDecorators(decor.Name(label)), mpb.AppendDecorators(amount)), screen}
}

func (b *bar) wipe() {
	b.Abort(true)
	b.screen.Wait()
}

// progressBar returns a function that shows, on a terminal, how much of a file has been read.
func progressBar(quiet bool) func(name string, src *os.File, size int64) (io.Reader, func()) {
	return func(name string, src *os.File, size int64) (io.Reader, func()) {
		if quiet || !isTerminal(os.Stderr) || isTerminal(src) {
			return src, func() {}
		}
		counter := &countingReader{src: src}
		stop, stopped := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(stopped)
			select {
			case <-stop:
			case <-time.After(progressDelay):
				drawBar(filepath.Base(displayName(name)), size, &counter.count, stop)
			}
		}()
		return counter, func() {
			close(stop)
			<-stopped
		}
	}
}

// drawBar follows count until stop is closed, and then wipes the bar.
func drawBar(label string, size int64, count *atomic.Int64, stop <-chan struct{}) {
	var style mpb.BarFillerBuilder = mpb.SpinnerStyle()
	amount := decor.CurrentKibiByte("% .1f")
	if size > 0 {
		style, amount = mpb.BarStyle(), decor.CountersKibiByte("% .1f / % .1f")
	}
	bar := newBar(label, size, style, amount)
	for {
		bar.SetCurrent(count.Load())
		select {
		case <-time.After(progressInterval):
		case <-stop:
			bar.wipe()
			return
		}
	}
}

type countingReader struct {
	src   io.Reader
	count atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.src.Read(p)
	c.count.Add(int64(n))
	return n, err
}

// fileProgress shows how many files a long run has dealt with: as a bar on a
// terminal, and elsewhere as a log line now and then.
type fileProgress struct {
	label   string
	quiet   bool
	inBytes bool // it counts those, and not files
	log     *slog.Logger

	mu       sync.Mutex
	since    time.Time // of the start, or of the last line
	bar      *bar
	barTotal int64
}

func newFileProgress(cmd *cobra.Command) *fileProgress {
	p := &fileProgress{label: cmd.Name()}
	cmd.Flags().BoolVarP(&p.quiet, "quiet", "q", false, "show no progress")
	return p
}

func newByteProgress(cmd *cobra.Command) *fileProgress {
	p := newFileProgress(cmd)
	p.inBytes = true
	return p
}

// follow makes the run parallel, and has it report to p.
func (p *fileProgress) follow(flags *archiveFlags) {
	flags.addParallel()
	p.log, flags.config.Progress = flags.core.Log, p.update
}

func (p *fileProgress) update(done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch waited := time.Since(p.since); {
	case p.quiet:
	case done == 0 || p.since.IsZero():
		p.since = time.Now()
	case p.bar != nil:
		p.bar.SetCurrent(min(done, p.barTotal-1)) // the total may be an estimate
	case waited > progressDelay && isTerminal(os.Stderr):
		amount := decor.CountersNoUnit("%d / %d files")
		if p.inBytes {
			amount = decor.CountersKiloByte("% .1f / % .1f")
		}
		p.bar, p.barTotal = newBar(p.label, total, mpb.BarStyle(), amount), total
		p.bar.SetCurrent(min(done, total-1))
	case waited > progressLogInterval && p.inBytes:
		p.since = time.Now()
		p.log.Info(p.label, "done", byteSize(done), "of", byteSize(total))
	case waited > progressLogInterval:
		p.since = time.Now()
		p.log.Info(p.label, "files", done, "of", total)
	}
}

// end wipes the bar.
func (p *fileProgress) end() {
	if p.bar != nil {
		p.bar.wipe()
	}
}
