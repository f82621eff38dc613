package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Dial connects to a server. It keeps the kernel from taking megabytes of an upload at once,
// which on a slow link would look like progress followed by silence.
func Dial(ctx context.Context, timeout time.Duration, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: cmp.Or(timeout, DefaultTimeout), Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 2*minProgress) // only a refinement
		})
	}}
	return dialer.DialContext(ctx, "tcp", address)
}

// NewHTTPClient returns a client that puts a Watchdog on each request, and follows no
// redirect. It trusts roots, or the system's if that is nil.
func NewHTTPClient(timeout time.Duration, roots *x509.CertPool) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: watchedTransport{timeout: timeout, Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         func(ctx context.Context, _, address string) (net.Conn, error) { return Dial(ctx, timeout, address) },
			TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots},
			TLSHandshakeTimeout: cmp.Or(timeout, DefaultTimeout),
			MaxIdleConnsPerHost: 64,
			IdleConnTimeout:     DefaultTimeout,
			DisableCompression:  true, // or it would unpack an object that is stored as gzip
		}},
	}
}

type watchedTransport struct {
	*http.Transport
	timeout time.Duration
}

func (t watchedTransport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := NewWatchdog(t.timeout, func() { cancel(ErrTooSlow) })
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sentBody{request.Body, watchdog}
	}
	watchdog.Wait(func() { response, err = t.Transport.RoundTrip(request) })
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		cancel(nil)
		return nil, err
	}
	watchdog.Answered()
	response.Body = receivedBody{response.Body, watchdog, cancel}
	return response, nil
}

type receivedBody struct {
	body     io.ReadCloser
	watchdog *Watchdog
	cancel   context.CancelCauseFunc
}

func (b receivedBody) Read(p []byte) (n int, err error) {
	// A chunked body would not return before it has filled p.
	b.watchdog.Wait(func() { n, err = b.body.Read(p[:min(len(p), minProgress)]) })
	b.watchdog.Moved(n)
	return n, err
}

func (b receivedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// ParseEndpoint reads the address of a server, which is https unless it says otherwise.
// A refused one must not be quoted, since it may hold a secret.
func ParseEndpoint(text string) (_ *url.URL, ok bool) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && u.RawQuery == ""
}

// ExplainNoReply makes a failure of TLS final. The variable caVariable names trusted certificates.
// The request's URL is left out, since it may hold a signature.
func ExplainNoReply(err error, caVariable string) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return Final(fmt.Errorf("%w; name the server's certificate authority in %s", err, caVariable))
	}
	if errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, new(tls.RecordHeaderError)) {
		return Final(errors.New("the server does not speak TLS; if it is meant not to, begin the endpoint with http://"))
	}
	return err
}

// IsTransient reports whether a status may give way to success on another try.
func IsTransient(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= 500 && status != http.StatusNotImplemented
}

// ForeignReply is the failure for a reply that is not in the protocol of the service, such as
// a proxy's web page, or the 404 of a gateway that has lost its route.
func ForeignReply(status int, service string) error {
	return fmt.Errorf("the reply has status %d and does not come from %s", status, service)
}

// Range returns the Range header for Server.Get, which is empty for a whole object.
func Range(offset, end int64) string {
	switch {
	case end != ToEnd:
		return fmt.Sprintf("bytes=%d-%d", offset, end-1)
	case offset > 0:
		return fmt.Sprintf("bytes=%d-", offset)
	}
	return ""
}

// NewReply describes the response to a GET, and closes it if that fails. The version comes
// from a header that the service always sends.
func NewReply(response *http.Response, service, version, crc32c string) (Reply, error) {
	reply := Reply{Body: response.Body, Size: response.ContentLength, Version: version, CRC32C: crc32c}
	var err error
	if response.StatusCode == http.StatusPartialContent {
		_, err = fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &reply.Offset, new(int64), &reply.Size)
	}
	if err != nil || version == "" || reply.Size < 0 {
		_ = response.Body.Close()
		return Reply{}, ForeignReply(response.StatusCode, service)
	}
	return reply, nil
}

// ReadBody reads and closes a reply that is not an object.
func ReadBody(response *http.Response) ([]byte, error) {
	const limit = 32 << 20 // several times the longest page of a listing
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, limit))
}

// CheckFitForTokens refuses an endpoint on the way to which others could read a bearer token.
func CheckFitForTokens(endpoint *url.URL) error {
	if host := endpoint.Hostname(); endpoint.Scheme != "https" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("an access token would go to %s unencrypted; begin the endpoint with https://", endpoint.Host)
	}
	return nil
}
