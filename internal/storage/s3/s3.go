// Package s3 keeps a store in a bucket of Amazon S3, or of a server that speaks its protocol.
package s3

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

const (
	service = "an S3 server"
	// checksumKey is the metadata that holds an object's CRC-32C. An ETag is no digest under some kinds of encryption.
	checksumKey = "pgcinchcrc32c"
	// maxBatch is the most that one request can delete.
	maxBatch = 1000
)

// server implements remote.Server.
type server struct {
	client                   *awss3.Client
	http                     *http.Client
	credentials              aws.CredentialsProvider
	endpoint, bucket, prefix string
	region                   atomic.Pointer[string] // corrected by the server's replies
	noBatches                atomic.Bool            // the server has refused to delete many objects at once
}

func (s *server) Close() error {
	s.http.CloseIdleConnections()
	return nil
}

func rawResponse(metadata middleware.Metadata) *http.Response {
	return awsmiddleware.GetRawResponse(metadata).(*smithyhttp.Response).Response
}

// optional leaves an empty parameter out of a request.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (s *server) Get(ctx context.Context, name string, offset, end int64) (remote.Reply, error) {
	out, err := call(ctx, s, s.client.GetObject, func() *awss3.GetObjectInput {
		return &awss3.GetObjectInput{Bucket: &s.bucket, Key: new(s.prefix + name), Range: optional(remote.Range(offset, end))}
	})
	if err != nil {
		return remote.Reply{}, err
	}
	response := rawResponse(out.ResultMetadata)
	response.Body = out.Body
	return remote.NewReply(response, service, aws.ToString(out.ETag), out.Metadata[checksumKey])
}

func (s *server) List(ctx context.Context, q remote.Query) (page remote.Page, err error) {
	in := &awss3.ListObjectsV2Input{
		Bucket: &s.bucket, Prefix: new(s.prefix + q.Prefix), Delimiter: new("/"), MaxKeys: new(int32(q.Limit)), ContinuationToken: optional(q.Token),
	}
	// MinIO refuses a start outside the prefix.
	if q.Token == "" && q.After != "" && strings.HasPrefix(q.After, q.Prefix) {
		in.StartAfter = new(s.prefix + q.After)
	}
	out, err := call(ctx, s, s.client.ListObjectsV2, func() *awss3.ListObjectsV2Input { return in })
	if err != nil {
		return page, err
	}
	if aws.ToBool(out.IsTruncated) {
		page.Next = aws.ToString(out.NextContinuationToken)
	}
	// A proxy's web page would pass for an empty listing.
	if out.Name == nil || aws.ToBool(out.IsTruncated) && page.Next == "" {
		return page, remote.ForeignReply(http.StatusOK, service)
	}
	for _, object := range out.Contents {
		page.Entries = append(page.Entries, remote.Entry{
			Name: strings.TrimPrefix(aws.ToString(object.Key), s.prefix),
			Info: storage.Info{Size: aws.ToInt64(object.Size), Stored: aws.ToTime(object.LastModified)},
		})
	}
	for _, folder := range out.CommonPrefixes {
		page.Entries = append(page.Entries, remote.Entry{Name: strings.TrimPrefix(aws.ToString(folder.Prefix), s.prefix)})
	}
	return page, nil
}

func (s *server) Put(ctx context.Context, name string, content remote.Content, mode remote.PutMode) error {
	out, err := call(ctx, s, s.client.PutObject, func() *awss3.PutObjectInput {
		in := &awss3.PutObjectInput{
			Bucket: &s.bucket, Key: new(s.prefix + name), Body: content.Reader(), ContentLength: &content.Size,
			ContentMD5: &content.MD5, Metadata: map[string]string{checksumKey: content.CRC32C},
		}
		if mode == remote.IfAbsent {
			in.IfNoneMatch = new("*")
		}
		return in
	})
	switch {
	case mode == remote.IfAbsent && statusOf(err) == http.StatusNotImplemented:
		return remote.Final(fmt.Errorf("the server refuses conditional writes with status 501, as Backblaze B2 does; without them %w", storage.ErrMayReplace))
	case err == nil && out.ETag == nil:
		return remote.ForeignReply(http.StatusOK, service)
	}
	return err
}

func (s *server) Remove(ctx context.Context, names []string) (int, error) {
	if len(names) > 1 && !s.noBatches.Load() {
		names = names[:min(len(names), maxBatch)]
		err := s.removeBatch(ctx, names)
		if status := statusOf(err); status != http.StatusBadRequest && status != http.StatusMethodNotAllowed && status != http.StatusNotImplemented {
			return len(names), err
		}
		s.noBatches.Store(true)
	}
	out, err := call(ctx, s, s.client.DeleteObject, func() *awss3.DeleteObjectInput {
		return &awss3.DeleteObjectInput{Bucket: &s.bucket, Key: new(s.prefix + names[0])}
	})
	if err == nil && rawResponse(out.ResultMetadata).ContentLength != 0 {
		err = remote.ForeignReply(http.StatusOK, service)
	}
	return 1, err
}

func (s *server) removeBatch(ctx context.Context, names []string) error {
	batch := &types.Delete{}
	for _, name := range names {
		batch.Objects = append(batch.Objects, types.ObjectIdentifier{Key: new(s.prefix + name)})
	}
	out, err := call(ctx, s, s.client.DeleteObjects,
		func() *awss3.DeleteObjectsInput { return &awss3.DeleteObjectsInput{Bucket: &s.bucket, Delete: batch} },
		awss3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware)) // older servers demand Content-MD5
	if err != nil {
		return err
	}
	for _, failure := range out.Errors {
		err := fmt.Errorf("%s was not removed: %s (%s)", aws.ToString(failure.Key), aws.ToString(failure.Message), aws.ToString(failure.Code))
		switch aws.ToString(failure.Code) {
		case "NoSuchKey":
		case "InternalError", "SlowDown", "ServiceUnavailable":
			return err
		default:
			return remote.Final(err)
		}
	}
	if len(out.Deleted)+len(out.Errors) == 0 {
		return remote.ForeignReply(http.StatusOK, service)
	}
	return nil
}
