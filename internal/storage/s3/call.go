package s3

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

// call makes one try of an operation. If the server names another region as the bucket's,
// it goes there at once, so that the region need not be set.
func call[In, Out any](ctx context.Context, s *server, operation func(context.Context, In, ...func(*awss3.Options)) (Out, error),
	input func() In, options ...func(*awss3.Options),
) (out Out, err error) {
	// Apart from the request, so that a refusal by STS is not taken for one by S3.
	if _, err := s.credentials.Retrieve(ctx); err != nil {
		return out, explainCredentials(err)
	}
	for redirected := false; ; redirected = true {
		region, sender := *s.region.Load(), &sender{client: s.http}
		out, err = operation(ctx, input(), append(options, func(o *awss3.Options) { o.Region, o.HTTPClient = region, sender })...)
		switch refused := sender.refused; {
		case err == nil:
			return out, nil
		case !sender.used:
			return out, remote.Final(err) // the SDK has found fault with the settings
		case refused == nil:
			return out, remote.ExplainNoReply(err, "AWS_CA_BUNDLE")
		case redirected || refused.Region == "" || refused.Region == region:
			return out, s.explain(refused)
		default:
			s.region.Store(&refused.Region)
		}
	}
}

func explainCredentials(err error) error {
	passing := errors.Is(err, context.DeadlineExceeded) || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err) == aws.TrueTernary
	err = fmt.Errorf("there are no AWS credentials (%w); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", err)
	if passing {
		return err
	}
	return remote.Final(err)
}

// refusal is a reply that reports a failure. Code is empty unless it has S3's own form.
type refusal struct {
	XMLName               xml.Name `xml:"Error"`
	Code, Message, Region string
	status                int
}

func (r *refusal) Error() string {
	if r.Code == "" {
		return remote.ForeignReply(r.status, service).Error()
	}
	return fmt.Sprintf("%s (%s)", r.Message, r.Code)
}

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

// sender keeps the refusal of one request. The SDK makes up a code for a reply that has
// none, and drops the region.
type sender struct {
	client  *http.Client
	used    bool
	refused *refusal
}

func (s *sender) Do(request *http.Request) (*http.Response, error) {
	s.used = true
	response, err := s.client.Do(request)
	if err != nil || response.StatusCode < 300 {
		return response, err
	}
	body, err := remote.ReadBody(response)
	if err != nil {
		return nil, err
	}
	s.refused = &refusal{status: response.StatusCode}
	if xml.Unmarshal(body, s.refused) != nil {
		s.refused.Code = ""
	}
	s.refused.Region = cmp.Or(response.Header.Get("X-Amz-Bucket-Region"), s.refused.Region)
	if r := s.refused; r.status != http.StatusMovedPermanently && r.status != http.StatusBadRequest {
		r.Region = "" // some servers state theirs in every reply
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func (s *server) explain(r *refusal) error {
	switch r.Code {
	case "NoSuchKey":
		if r.status == http.StatusNotFound {
			return storage.ErrNotFound
		}
	case "NoSuchBucket":
		return remote.Final(fmt.Errorf("the bucket %s does not exist at %s; check its name and the endpoint, or create it", s.bucket, s.endpoint))
	case "InvalidObjectState":
		return fmt.Errorf("%w; restore it from there first", storage.ErrCold)
	case "BadDigest", "XAmzContentSHA256Mismatch", "XAmzContentChecksumMismatch", "IncompleteBody", // damaged in transit
		"RequestTimeout":
		return r
	}
	_, throttled := retry.DefaultThrottleErrorCodes[r.Code]
	switch {
	case r.status == http.StatusPreconditionFailed:
		return storage.ErrExists
	case throttled, remote.IsTransient(r.status), r.status == http.StatusConflict, r.status == http.StatusTemporaryRedirect,
		r.status == http.StatusNotFound && r.Code == "":
		return r
	case r.status == http.StatusForbidden:
		return remote.Final(fmt.Errorf("%w; check the credentials, the clock, and the rights to get, put, list and delete", r))
	}
	return remote.Final(r)
}
