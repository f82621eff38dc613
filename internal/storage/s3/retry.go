package s3

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/pgcinch/pgcinch/internal/storage"
)

const firstPause, longestPause = 100 * time.Millisecond, 5 * time.Second

// retry repeats a request about an object, with growing pauses, until it has a
// definite answer or the time for retries is over.
func (s *store) retry(ctx context.Context, name string, request func() error) error {
	var deadline time.Time
	for tries, pause := 1, firstPause; ; tries, pause = tries+1, min(2*pause, longestPause) {
		err := request()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// The library makes "no such key" of any 404, such as a gateway's that has lost its route.
		if reply := minio.ToErrorResponse(err); reply.StatusCode == http.StatusNotFound && reply.XMLName.Local == "" {
			err = errors.New("the reply is a 404 that does not come from an S3 server")
		}
		if definite := s.definite(name, err); definite != nil {
			return definite
		}
		if tries == 1 {
			deadline = time.Now().Add(s.retryFor)
		}
		left := time.Until(deadline)
		if left <= 0 {
			return fmt.Errorf("%s: %w after %d tries at %s: %w", s.Path(name), storage.ErrUnreachable, tries, s.client.EndpointURL(), err)
		}
		time.Sleep(min(left, pause/2+rand.N(pause/2)))
	}
}

// definite explains an error that another try would not change, and returns nil for any other.
func (s *store) definite(name string, err error) error {
	if untrusted := new(tls.CertificateVerificationError); errors.As(err, &untrusted) {
		return fmt.Errorf("%s: %w; name the server's certificate authority in AWS_CA_BUNDLE", s.Path(name), err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, new(tls.RecordHeaderError)) {
		return fmt.Errorf("%s does not speak TLS; if it is meant not to, begin the endpoint with http://", s.client.EndpointURL())
	}
	var reply minio.ErrorResponse
	if !errors.As(err, &reply) {
		return nil
	}
	switch status := reply.StatusCode; {
	case reply.Code == minio.NoSuchKey && status == http.StatusNotFound:
		return fmt.Errorf("%s: %w", s.Path(name), storage.ErrNotFound)
	case status == http.StatusPreconditionFailed:
		return fmt.Errorf("%s: %w", s.Path(name), storage.ErrExists)
	case reply.Code == minio.NoSuchBucket:
		return fmt.Errorf("the bucket %s does not exist at %s; check its name and the endpoint, or create it", s.bucket, s.client.EndpointURL())
	case reply.Code == "InvalidObjectState":
		return fmt.Errorf("%s: %w", s.Path(name), storage.ErrCold)
	case status == http.StatusForbidden:
		return fmt.Errorf("%s: %w (%s); check the credentials, the clock, and the rights to get, put and list", s.Path(name), err, reply.Code)
	case status == 0, status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests,
		status >= 500 && status != http.StatusNotImplemented, reply.Code == "RequestTimeout", reply.Code == "BadDigest":
		return nil
	}
	return fmt.Errorf("%s: %w (%s)", s.Path(name), err, reply.Code)
}

// newTransport gives up on a connection that is silent for the length of timeout,
// and puts no limit on one that is slow.
func newTransport(timeout time.Duration, tlsConfig *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatientConn{conn, timeout}, nil
		},
		TLSClientConfig:     tlsConfig,
		MaxIdleConnsPerHost: 64,
		DisableCompression:  true, // or it would unpack an object that is stored as gzip
	}
}

// impatientConn moves both deadlines on each call, because net/http is already
// reading for the reply while it writes the request.
type impatientConn struct {
	net.Conn
	timeout time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // if this fails, so does the call
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}
