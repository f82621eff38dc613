package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestS3sOwnTimesBeatThoseOfAllStores(t *testing.T) {
	for line, want := range map[string]string{
		"": "15s 15s 30s 30s",
		"--store-timeout 1m --store-retry-for 0s": "1m0s 1m0s 0s 0s",
		"--s3-timeout 15s --store-timeout 1m":     "1m0s 15s 30s 30s",
		"--store-retry-for 1m --s3-retry-for 0s":  "15s 15s 1m0s 0s",
	} {
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		o := addStorageFlags(set)
		pgtest.Must(t, set.Parse(strings.Fields(line)))
		if got := fmt.Sprint(o.Timeout, o.S3.Timeout, o.RetryFor, o.S3.RetryFor); got != want {
			t.Errorf("%q: got %s, want %s", line, got, want)
		}
	}
}
