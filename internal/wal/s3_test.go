package wal

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/storage/s3"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

// With no time for retries, each fault reaches the archive. It may fail the
// call, but never gives a false success or a false absence.
func TestAFaultInEachS3Request(t *testing.T) {
	server := s3test.Start(t)
	for name, fault := range s3test.Faults() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := server.NewProxy()
			defer proxy.Close()
			options := s3.Options{Endpoint: proxy.URL}
			if name == "stall" {
				options.Timeout = 100 * time.Millisecond
			}
			content, failures := segmentOf(ourCluster, 1), 0
			for step, seen := int64(1), new(atomic.Int64); step == 1 || step <= seen.Load(); step++ {
				direct := openFixture(t, fmt.Sprintf("s3://%s/%s/%d", s3test.Bucket, name, step), settings{})
				f := direct.with(settings{S3: options, Codec: archive.Zstd})
				seen = new(atomic.Int64)
				proxy.Set(s3test.Nth(step, seen, fault))
				if err := f.push(segment1, content); err != nil {
					failures++
					direct.fill(1, 1, 1)
				}
				direct.wantFile(segment1, content)
				if got, err := f.fetch(segment1); errors.Is(err, ErrAbsent) || err == nil && !bytes.Equal(got, content) {
					t.Errorf("fault in request %d: fetched %d bytes, %v", step, len(got), err)
				}
			}
			if failures < 3 {
				t.Errorf("only %d faults made the push fail", failures)
			}
		})
	}
}

func TestAnEmptyPrefixIsNoArchive(t *testing.T) {
	s3test.Start(t)
	openFixture(t, "s3://"+s3test.Bucket+"/main", settings{}).fill(1, 1, 1)
	for url, phrase := range map[string]string{s3test.Bucket + "/mian": "not an archive", s3test.Bucket: "not an archive", "typo/main": "does not exist"} {
		_, err := openFixture(t, "s3://"+url, settings{}).fetch(history)
		wantFailure(t, err, phrase)
	}
	openFixture(t, "s3://"+s3test.Bucket+"/main/", settings{}).wantAbsent(history)
}
