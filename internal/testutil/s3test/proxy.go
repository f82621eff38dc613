package s3test

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
)

// A Fault answers a request in the server's place. It may call the server.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Proxy stands before a Server, on loopback.
type Proxy struct {
	*httptest.Server
	fault atomic.Pointer[Fault]
}

// NewProxy returns a proxy that passes everything on. The caller calls Close.
func (s *Server) NewProxy() *Proxy { return NewProxy(s.URL) }

// NewProxy returns such a proxy for any HTTP server.
func NewProxy(serverURL string) *Proxy {
	target, _ := url.Parse(serverURL) // made from a listener's address
	server := httputil.NewSingleHostReverseProxy(target)
	server.ErrorLog, server.Transport = log.New(io.Discard, "", 0), &http.Transport{MaxIdleConnsPerHost: 64}
	p := &Proxy{}
	p.Set(nil)
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := *p.fault.Load(); fault != nil {
			fault(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}))
	// The kernel would grow the buffer until a slow upload vanished into it, and looked like silence.
	p.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if socket, ok := conn.(*net.TCPConn); ok && state == http.StateNew {
			_ = socket.SetReadBuffer(96 << 10)
		}
	}
	p.Start()
	return p
}

// Set makes fault answer all requests from now on; nil ends that.
func (p *Proxy) Set(fault Fault) { p.fault.Store(&fault) }

// Faults returns the ways in which a store goes wrong, by name.
func Faults() map[string]Fault {
	return map[string]Fault{
		"error 503": Status(http.StatusServiceUnavailable),
		"stall": func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body) // or the client's leaving would go unnoticed
			<-r.Context().Done()
		},
		"lost reply": func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		},
		"cut reply": func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			reply := httptest.NewRecorder()
			server.ServeHTTP(reply, r)
			if reply.Body.Len() > 0 {
				for name, values := range reply.Header() {
					w.Header()[name] = values
				}
				w.WriteHeader(reply.Code)
				_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
				_ = http.NewResponseController(w).Flush()
			}
			panic(http.ErrAbortHandler)
		},
		"web page": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = io.WriteString(w, "<html><body>Please log in</body></html>")
		},
	}
}

// Status answers with a status and no body.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) }
}

// Nth applies a fault to the nth request alone, and counts all in seen.
func Nth(n int64, seen *atomic.Int64, fault Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if seen.Add(1) == n {
			fault(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}
}
