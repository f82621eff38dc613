package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
	"github.com/pgcinch/pgcinch/internal/storage/userfile"
)

// Defaults of Options.
const (
	DefaultTimeout  = remote.DefaultTimeout
	DefaultRetryFor = remote.DefaultRetryFor
)

// Options say how to reach an S3 store. What is left empty comes from the AWS variables,
// and then from the AWS profile.
type Options struct {
	Endpoint  string
	Region    string
	PathStyle bool // always put the bucket in the path, as is done anyway for most custom endpoints
	// Timeout and RetryFor take the place of those in remote.Options.
	Timeout, RetryFor time.Duration
}

const amazon = "https://s3.amazonaws.com"

// Open returns the store under a prefix of a bucket. The prefix is empty or ends in a slash.
func Open(ctx context.Context, bucket, prefix string, options Options, common remote.Options) (storage.Store, error) {
	common.Timeout, common.RetryFor = cmp.Or(options.Timeout, DefaultTimeout), options.RetryFor
	settings, roots, err := loadSettings(ctx, options.Region, common.Timeout)
	if err != nil {
		return nil, err
	}
	s := &server{bucket: bucket, prefix: prefix, credentials: settings.Credentials, http: remote.NewHTTPClient(common.Timeout, roots)}
	s.region.Store(&settings.Region)
	// The endpoint is set on this client alone, so that a web identity's token is not sent there.
	s.client = awss3.NewFromConfig(settings, func(o *awss3.Options) {
		s.endpoint, err = chooseEndpoint(o, options)
		o.HTTPClient = s.http
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 // package remote's also cover replies that are cut short
		// Many servers do not know the newer checksums. Put sends MD5.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
		o.APIOptions = append(o.APIOptions, leaveOutExtras)
	})
	if err != nil {
		return nil, err
	}
	return remote.New(s, remote.Config{
		Options: common, URL: "s3://" + bucket + "/" + prefix, Endpoint: s.endpoint, UnprovenCreate: true, FirstReleaseLock: true,
	}), nil
}

// loadSettings reads the AWS variables and files. The roots are nil unless a bundle is named.
func loadSettings(ctx context.Context, region string, timeout time.Duration) (_ aws.Config, roots *x509.CertPool, err error) {
	if (os.Getenv("AWS_ACCESS_KEY_ID") == "") != (os.Getenv("AWS_SECRET_ACCESS_KEY") == "") {
		// The SDK would go on to the next source, and so to another identity.
		return aws.Config{}, nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	}
	configPath := cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(userfile.Home(), ".aws/config"))
	keysPath := cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(userfile.Home(), ".aws/credentials"))
	files := []string{configPath, keysPath}
	for i, path := range files {
		var remove func()
		if files[i], remove, err = userfile.Plain(path); err != nil {
			return aws.Config{}, nil, err
		}
		defer remove()
	}
	load := []func(*config.LoadOptions) error{
		config.WithSharedConfigFiles(files[:1]), config.WithSharedCredentialsFiles(files[1:]),
		config.WithRegion(region), config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(timeout)),
	}
	name := cmp.Or(os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE"), "default")
	// LoadDefaultConfig reports what is wrong with the profile.
	profile, _ := config.LoadSharedConfigProfile(ctx, name, func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles, o.CredentialsFiles = files[:1], files[1:]
	})
	if path := cmp.Or(os.Getenv("AWS_CA_BUNDLE"), profile.CustomCABundle); path != "" {
		bundle, err := userfile.Read(path)
		if err != nil {
			return aws.Config{}, nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(bundle) {
			return aws.Config{}, nil, fmt.Errorf("AWS_CA_BUNDLE: %s holds no certificate in PEM format", path)
		}
		load = append(load, config.WithCustomCABundle(bytes.NewReader(bundle)))
	}
	settings, err := config.LoadDefaultConfig(ctx, load...)
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		err = fmt.Errorf("the AWS profile %q is in neither %s nor %s, or they are not readable", missing.Profile, configPath, keysPath)
	} else if err != nil {
		err = fmt.Errorf("the AWS settings: %w", err)
	}
	return settings, roots, err
}

// chooseEndpoint adds our own settings to the endpoint that the SDK has found.
func chooseEndpoint(o *awss3.Options, options Options) (string, error) {
	text := options.Endpoint
	if cmp.Or(text, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")) == "" {
		text = os.Getenv("AWS_ENDPOINT") // WAL-G's
	}
	endpoint, ok := remote.ParseEndpoint(cmp.Or(text, aws.ToString(o.BaseEndpoint), amazon))
	if !ok || endpoint.Path != "" {
		return "", errors.New("the S3 endpoint must have the form https://host[:port] or http://host[:port]")
	}
	o.BaseEndpoint = nil
	if endpoint.String() != amazon {
		o.BaseEndpoint = aws.String(endpoint.String())
	}
	o.UsePathStyle = options.PathStyle || strings.EqualFold(os.Getenv("AWS_S3_FORCE_PATH_STYLE"), "true") || !wantsBucketInHost(endpoint)
	return endpoint.String(), nil
}

func wantsBucketInHost(endpoint *url.URL) bool {
	host := endpoint.Hostname()
	return strings.HasPrefix(host, "s3") && strings.Contains(host, ".amazonaws.com") || strings.HasSuffix(host, ".aliyuncs.com")
}

// leaveOutExtras drops a header and a parameter that Amazon does not need. A proxy that rewrites
// Accept-Encoding would break the signature, and some servers refuse parameters that they do not know.
func leaveOutExtras(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("LeaveOutExtras",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			if request, ok := in.Request.(*smithyhttp.Request); ok {
				request.Header.Del("Accept-Encoding")
				query := request.URL.Query()
				query.Del("x-id")
				request.URL.RawQuery = query.Encode()
			}
			return next.HandleFinalize(ctx, in)
		}), "Signing", middleware.Before)
}
