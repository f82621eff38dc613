package gpfdist

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/metrics"
)

type stats struct {
	registry metrics.Registry

	requests, refusals, sessions, failures, retries  *metrics.Counter
	fileBytesOpened, fileBytesRead, fileBytesWritten *metrics.Counter
	rowBytesSent, bytesSent, bytesReceived           *metrics.Counter
	blocks                                           [better + 1]*metrics.Counter

	connections, openSessions atomic.Int64
	// usedMemory is set by a long row or a large body.
	usedMemory atomic.Bool
}

func (s *stats) register() {
	const prefix = "pgcinch_gpfdist_"
	counter := func(name, help string, labels ...metrics.Label) *metrics.Counter {
		return s.registry.Counter(prefix+name+"_total", help, labels...)
	}
	s.requests = counter("requests", "Well-formed requests.")
	s.refusals = counter("refusals", "Replies with an error status.")
	s.sessions = counter("sessions", "Sessions that have opened an input or an output.")
	s.failures = counter("failed_sessions", "Sessions that failed after that.")
	s.retries = counter("repeated_batches", "Batches that came twice, and were written once.")
	s.fileBytesOpened = counter("file_opened_bytes", "Size on disk of the inputs opened.")
	s.fileBytesRead = counter("file_read_bytes", "Bytes read from files, pipes and transforms.")
	s.fileBytesWritten = counter("file_written_bytes", "Bytes written to files, pipes and transforms.")
	s.rowBytesSent = counter("sent_row_bytes", "Bytes of rows sent, before compression.")
	s.bytesSent = counter("sent_bytes", "Bytes that those rows took on the network.")
	s.bytesReceived = counter("received_bytes", "Bytes of request bodies.")
	for e := range better + 1 {
		s.blocks[e] = counter("zstd_blocks", "Blocks sent as zstd frames.", metrics.Label{Name: "effort", Value: e.String()})
	}
	s.registry.GaugeFunc(prefix+"connections", "Open connections.", func() float64 { return float64(s.connections.Load()) })
	s.registry.GaugeFunc(prefix+"open_sessions", "Sessions with an open input or output.", func() float64 { return float64(s.openSessions.Load()) })
}

// page returns the status page, with the C server's spelling.
func (s *stats) page() string {
	return fmt.Sprintf("requst_time %s\r\nread_bytes %d\r\ntotal_bytes %d\r\ntotal_sessions %d\r\n",
		time.Now().Format(time.DateTime), s.fileBytesRead.Value(), s.fileBytesOpened.Value(), s.sessions.Value())
}
