package gpfdist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgcinch/pgcinch/internal/gpfdist/files"
	"github.com/pgcinch/pgcinch/internal/gpfdist/rows"
	"github.com/pgcinch/pgcinch/internal/gpfdist/wire"
)

const (
	csvBlockSize = 256 << 10
	// textBlockSize is what a segment reads at a time. A custom formatter needs
	// whole rows in each such piece, and its requests look like those for TEXT.
	textBlockSize = 64 << 10
	// largeSize is the size from which a block's or a body's memory is worth returning to the system.
	largeSize = 1 << 20
)

// block is rows on their way to one connection.
type block struct {
	rows.Block
	path string
	// input, if set, is held open, and the rows are sent straight from its plain file.
	input *files.Input
	// frame is Data, compressed with the given effort, once ready has delivered.
	frame  []byte
	effort effort
	ready  chan struct{}
	// taken, if set, is closed by the connection that takes the block.
	taken chan struct{}

	buf  []byte
	pool *sync.Pool
}

func (b *block) release() {
	if b.input != nil {
		b.input.Close()
	} else if cap(b.Data) <= cap(b.buf) {
		b.pool.Put(b)
	}
}

// feed reads a session's files a little ahead of its connections.
type feed struct {
	server *Server
	inputs *files.Inputs
	cutter *rows.Cutter
	// tuner is nil unless blocks are compressed.
	tuner     *tuner
	blockSize int
	pool      *sync.Pool

	cancel context.CancelFunc
	blocks chan *block
	// failure is set before blocks is closed.
	failure atomic.Pointer[error]
}

func (s *Server) startFeed(r *wire.Request, transform *files.Transform) (*feed, error) {
	inputs, err := s.tree.Inputs(r.Path, transform)
	if err != nil {
		return nil, err
	}
	if err := s.admit(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	first, err := inputs.Open(ctx, 0, s.stats.fileBytesRead.Add)
	if err != nil {
		cancel()
		s.release()
		return nil, err
	}
	s.stats.sessions.Add(1)
	s.stats.fileBytesOpened.Add(int(inputs.Size))

	f := &feed{server: s, inputs: inputs, cancel: cancel, blockSize: textBlockSize, pool: &s.textBlocks, blocks: make(chan *block, 8)}
	switch {
	case s.config.Level != Plain && r.Zstd && r.Protocol == 1:
		f.tuner = newTuner(s.config.Level, s.config.Threads)
		f.blockSize, f.pool, f.blocks = maxZstdBlock, &s.zstdBlocks, make(chan *block, 4*s.config.Threads)
	case r.Format.CSV:
		f.blockSize, f.pool, f.blocks = csvBlockSize, &s.csvBlocks, make(chan *block, 2)
	}
	options := s.config.cutting(f.blockSize)
	f.blockSize, f.cutter = options.BlockSize, rows.NewCutter(r.Format, options)
	s.work.Go(func() { f.run(ctx, first) })
	return f, nil
}

func (f *feed) run(ctx context.Context, first *files.Input) {
	s, started := f.server, time.Now()
	defer close(f.blocks)
	defer s.release()
	err := f.cut(ctx, first, 0)
	for i := 1; i < len(f.inputs.Paths) && err == nil; i++ {
		var input *files.Input
		if input, err = f.inputs.Open(ctx, i, s.stats.fileBytesRead.Add); err == nil {
			err = f.cut(ctx, input, i)
		}
	}

	log := s.log.With("path", f.inputs.Paths[0], "files", len(f.inputs.Paths), "time", time.Since(started).Round(time.Millisecond))
	switch {
	case err == nil:
		log.Info("read")
		return
	case s.ctx.Err() != nil:
		err = errors.New("gpfdist was stopped")
	case ctx.Err() != nil:
		log.Info("read ended early: every segment has hung up")
		return
	}
	f.failure.Store(&err)
	s.stats.failures.Add(1)
	log.Error("read failed", "error", err)
}

// cut queues the blocks of Paths[i].
func (f *feed) cut(ctx context.Context, input *files.Input, i int) error {
	defer input.Close()
	path := f.inputs.Paths[i]
	f.cutter.Start(input, i+1 < len(f.inputs.Paths))
	for {
		b, err := f.read(input)
		switch {
		case err == io.EOF: //nolint:errorlint // only the bare value is a clean end
			return nil
		case errors.Is(err, rows.ErrTooLong):
			return fmt.Errorf("line too long in file %s %w", path, err)
		case errors.Is(err, rows.ErrRunaway):
			return fmt.Errorf("cannot read file - %s: %w; if it is one row, run gpfdist with --multiline-rows", path, err)
		case err != nil:
			return fmt.Errorf("cannot read file - %s: %w", path, err)
		}
		b.path = path
		if err := f.queue(ctx, b); err != nil {
			return err
		}
	}
}

func (f *feed) read(input *files.Input) (_ *block, err error) {
	if input.Plain != nil && f.tuner == nil && f.server.tls == nil {
		if skipped, err := f.cutter.Skip(input.Plain); err != nil {
			return nil, err
		} else if skipped.Length > 0 {
			input.Hold()
			return &block{Block: skipped, input: input}, nil
		}
	}
	b, ok := f.pool.Get().(*block)
	if !ok {
		b = &block{buf: make([]byte, f.blockSize), ready: make(chan struct{}, 1), pool: f.pool}
	}
	b.Block, err = f.cutter.Next(b.buf)
	if b.Length > largeSize || err != nil && !errors.Is(err, io.EOF) {
		f.server.stats.usedMemory.Store(true)
	}
	if err != nil {
		b.release()
		return nil, err
	}
	return b, nil
}

func (f *feed) queue(ctx context.Context, b *block) error {
	// A queue full of long rows would take many times the memory of one.
	var taken chan struct{}
	if b.Length > largeSize {
		taken = make(chan struct{})
	}
	b.taken = taken
	if f.tuner != nil {
		f.server.compressor.submit(b, f.tuner)
		f.tuner.setBlocked(true)
		defer f.tuner.setBlocked(false)
	}
	select {
	case f.blocks <- b:
	case <-ctx.Done():
		f.await(b).release()
	}
	if taken != nil {
		select {
		case <-taken:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

var errGone = errors.New("the client has hung up")

// next returns a block for the caller alone to send and release, or nil at the end.
func (f *feed) next(gone <-chan struct{}) (*block, error) {
	if f.tuner != nil {
		f.tuner.addWaiting(1)
		defer f.tuner.addWaiting(-1)
	}
	select {
	case <-gone:
		return nil, errGone
	case b := <-f.blocks:
		if b == nil {
			return nil, f.err()
		}
		if b.taken != nil {
			close(b.taken)
		}
		return f.await(b), nil
	}
}

// await returns a block once the compressor has done with it.
func (f *feed) await(b *block) *block {
	if f.tuner != nil {
		<-b.ready
	}
	return b
}

// stop gives up any rows that remain, and returns the failure so far.
func (f *feed) stop() error {
	f.cancel()
	f.server.work.Go(func() {
		for b := range f.blocks {
			f.await(b).release()
		}
	})
	return f.err()
}

func (f *feed) err() error {
	if failure := f.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
