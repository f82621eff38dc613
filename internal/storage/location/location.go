// Package location opens the store that a URL names.
package location

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/azure"
	"github.com/pgcinch/pgcinch/internal/storage/dir"
	"github.com/pgcinch/pgcinch/internal/storage/gcs"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
	"github.com/pgcinch/pgcinch/internal/storage/s3"
	"github.com/pgcinch/pgcinch/internal/storage/sftp"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

// Options are the settings of all kinds of store. The zero value works, and makes no retries.
type Options struct {
	Disk *durable.Disk // changes a local folder; nil for the real file system
	Log  *slog.Logger  // nil for none

	// These three are as in remote.Options. S3 has a Timeout and a RetryFor of its own.
	Timeout, RetryFor time.Duration
	SingleWriter      bool

	S3   s3.Options
	GCS  gcs.Options
	SFTP sftp.Options
}

// Open returns the store at a path or a URL. It never creates a folder or a bucket: a
// missing one is more likely a typing error or a missing mount. The caller calls Close.
func Open(ctx context.Context, location string, options Options) (storage.Store, error) {
	if options.Disk == nil {
		options.Disk = durable.NewDisk(durable.OS{})
	}
	scheme, rest, isURL := strings.Cut(location, "://")
	switch {
	case location == "":
		return nil, errors.New("no folder is named")
	case !isURL || strings.Contains(scheme, "/"):
		return dir.Open(location, options.Disk)
	}
	common := remote.Options{Timeout: options.Timeout, RetryFor: options.RetryFor, SingleWriter: options.SingleWriter, Log: options.Log}
	bucket, prefix, isBucket := parseBucket(rest)
	switch scheme = strings.ToLower(scheme); {
	case scheme == "file":
		path, err := parseFileURL(location)
		if err != nil {
			return nil, err
		}
		return dir.Open(path, options.Disk)
	case scheme == "sftp":
		return sftp.Open(location, options.SFTP, common)
	case scheme != "s3" && scheme != "gs" && scheme != "azure":
		return nil, fmt.Errorf("%s:// archives are not supported; give a path, or a URL with file://, s3://, gs://, azure:// or sftp://", scheme)
	case !isBucket:
		return nil, fmt.Errorf("such an archive has the form %s://bucket/prefix; the endpoint and the keys are set apart from it", scheme)
	case scheme == "s3":
		return s3.Open(ctx, bucket, prefix, options.S3, common)
	case scheme == "gs":
		return gcs.Open(ctx, bucket, prefix, options.GCS, common)
	}
	return azure.Open(bucket, prefix, common)
}

func parseFileURL(location string) (path string, err error) {
	u, err := url.Parse(location)
	if err != nil {
		return "", err
	}
	if u.Path == "" || (u.Host != "" && u.Host != "localhost") || strings.ContainsAny(location, "?#") {
		return "", fmt.Errorf("%s is not of the form file:///absolute/path; a plain path works too", location)
	}
	return u.Path, nil
}

// parseBucket takes the prefix literally, as the providers' programs do. It is empty or ends
// in a slash. Text that is refused must not be quoted, since it may hold a password.
func parseBucket(text string) (bucket, prefix string, ok bool) {
	bucket, path, _ := strings.Cut(text, "/")
	if bucket == "" || strings.ContainsAny(bucket, ":@#% \\") || strings.Contains(text, "?") {
		return "", "", false
	}
	for part := range strings.SplitSeq(path, "/") {
		switch part {
		case "":
		case ".", "..":
			return "", "", false
		default:
			prefix += part + "/"
		}
	}
	return bucket, prefix, true
}
