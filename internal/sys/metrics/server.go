package metrics

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	// requestTimeout is Prometheus's default patience with a scrape.
	requestTimeout = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 16 << 10
)

// Server answers GET /metrics and GET /healthz.
type Server struct {
	http http.Server
	addr net.Addr
	done chan struct{}
}

// Serve listens on addr, such as "127.0.0.1:9187", and serves in the background
// until Close. /healthz answers 200 while health returns nil, or if it is nil,
// and otherwise 503 with the error's text.
func Serve(addr string, registry *Registry, health func() error) (*Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; give a free HOST:PORT", err)
	}
	pages := http.NewServeMux()
	pages.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = io.WriteString(w, registry.String()) // a scraper that has left needs no answer
	})
	pages.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if health != nil {
			if err := health(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	})
	s := &Server{addr: listener.Addr(), done: make(chan struct{}), http: http.Server{
		Handler: pages, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout,
	}}
	go func() {
		defer close(s.done)
		_ = s.http.Serve(listener) // it outlasts passing failures, and ends with Close
	}()
	return s, nil
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.addr }

// Close stops the server and closes its connections.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.done
	return err
}
