package wirecodec

import (
	"runtime"
	"sync"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/link/table"
	"github.com/pgcinch/pgcinch/walcodec"
)

// A worker is the scratch memory for one bulk frame. Connections share one for
// each core, and none holds it while it waits. It carries nothing from frame to frame.
type worker struct {
	coders     [len(efforts)]column.Encoder
	walWriters [walcodec.Max + 1]*walcodec.Writer
	tables     table.Encoder
	payload    []byte

	decoder      column.Decoder
	walReader    *walcodec.Reader
	tableDecoder table.Decoder

	parcels parcels
}

var (
	workers sync.Pool
	cores   = make(chan struct{}, runtime.GOMAXPROCS(0))
)

func hire() *worker {
	cores <- struct{}{}
	if w, _ := workers.Get().(*worker); w != nil {
		return w
	}
	w := new(worker)
	for i, e := range efforts {
		w.coders[i].Effort, w.coders[i].Text.Level, w.coders[i].Bulk.Level = e.columns, e.zstd, e.zstd
	}
	return w
}

func (w *worker) release() {
	workers.Put(w)
	<-cores
}
