package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
	"github.com/pgcinch/pgcinch/internal/storage/sftp"
)

// addStorageFlags adds the flags that say how to reach a store. The caller fills in Disk and Log.
func addStorageFlags(set *pflag.FlagSet) *location.Options {
	o := &location.Options{}
	timeout, s3Timeout := newStoreSpans(&o.Timeout, &o.S3.Timeout, remote.DefaultTimeout)
	retryFor, s3RetryFor := newStoreSpans(&o.RetryFor, &o.S3.RetryFor, remote.DefaultRetryFor)
	set.Var(timeout, "store-timeout", "drop a request to a remote store that is silent, or nearly so, for this long")
	set.Var(retryFor, "store-retry-for", "repeat a failed request to a remote store for this long")
	set.BoolVar(&o.SingleWriter, "single-writer", false, "use a store without conditional writes, to which only one process writes a file at a time")
	set.StringVar(&o.S3.Endpoint, "s3-endpoint", "", "the `URL` of an S3 server other than Amazon's")
	set.StringVar(&o.S3.Region, "s3-region", "", "the bucket's `REGION`")
	set.BoolVar(&o.S3.PathStyle, "s3-path-style", false, "name the bucket in the path, not in the host")
	set.Var(s3Timeout, "s3-timeout", "as --store-timeout, for S3 alone")
	set.Var(s3RetryFor, "s3-retry-for", "as --store-retry-for, for S3 alone")
	set.StringVar(&o.GCS.Endpoint, "gcs-endpoint", "", "the `URL` of a private endpoint of Google Cloud Storage")
	set.StringVar(&o.SFTP.Key, "sftp-key", "", "log in with the private key in `FILE`; unless set, the SSH agent's keys and those in ~/.ssh")
	set.StringVar(&o.SFTP.KnownHosts, "sftp-known-hosts", "", "check the server's key against `FILE`; unless set, ~/.ssh/known_hosts")
	return o
}

// storeSpan is a time for all stores. It holds for S3 too, unless S3's own flag is set, before or after it.
type storeSpan struct {
	*spanValue
	s3 *s3Span
}

type s3Span struct {
	*spanValue
	isSet bool
}

func newStoreSpans(all, s3 *time.Duration, byDefault time.Duration) (storeSpan, *s3Span) {
	*all, *s3 = byDefault, byDefault
	own := &s3Span{spanValue: (*spanValue)(s3)}
	return storeSpan{(*spanValue)(all), own}, own
}

func (v storeSpan) Set(text string) error {
	err := v.spanValue.Set(text)
	if !v.s3.isSet {
		*v.s3.spanValue = *v.spanValue
	}
	return err
}

func (v *s3Span) Set(text string) error {
	v.isSet = true
	return v.spanValue.Set(text)
}

func storageAdvice() []advice {
	return []advice{
		{storage.ErrMayReplace, "use another server, or pass --single-writer if no two processes ever archive there at once"},
		{sftp.ErrUnknownHost, "check that key and add it, as ssh does when it first connects, or name another file with --sftp-known-hosts"},
		{sftp.ErrNoKey, "name a private key with --sftp-key, and put its public key in the user's authorized_keys on the server"},
	}
}
