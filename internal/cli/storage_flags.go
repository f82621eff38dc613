package cli

import (
	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/storage/s3"
)

// addStorageFlags adds the flags that say how to reach a store. The caller fills in Disk and Log.
func addStorageFlags(set *pflag.FlagSet) *location.Options {
	o := &location.Options{S3: s3.Options{Timeout: s3.DefaultTimeout, RetryFor: s3.DefaultRetryFor}}
	set.StringVar(&o.S3.Endpoint, "s3-endpoint", "", "the `URL` of an S3 server other than Amazon's")
	set.StringVar(&o.S3.Region, "s3-region", "", "the bucket's `REGION`")
	set.BoolVar(&o.S3.PathStyle, "s3-path-style", false, "name the bucket in the path, not in the host")
	set.Var((*spanValue)(&o.S3.Timeout), "s3-timeout", "drop a connection that is silent for this long")
	set.Var((*spanValue)(&o.S3.RetryFor), "s3-retry-for", "repeat a failed request for this long")
	return o
}
