package s3

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/pgcinch/pgcinch/internal/storage"
	"gopkg.in/ini.v1"

	"github.com/pgcinch/pgcinch/internal/sys/sockets"
)

// Defaults of Options.
const (
	DefaultTimeout  = 15 * time.Second
	DefaultRetryFor = 30 * time.Second
)

// Options say how to reach an S3 store. What is left empty comes from the AWS
// variables, and then from the AWS profile.
type Options struct {
	Endpoint  string
	Region    string
	PathStyle bool          // always put the bucket in the path, as is done anyway for custom endpoints
	Timeout   time.Duration // for a silent connection; 0 for the default
	RetryFor  time.Duration // after a request first fails
}

// Open returns the store under a prefix of a bucket.
func Open(bucket, prefix string, options Options) (storage.Store, error) {
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return nil, fmt.Errorf("bucket %q: %w", bucket, err)
	}
	profile, err := loadProfile(os.Getenv("AWS_PROFILE"))
	if err != nil {
		return nil, err
	}
	custom := cmp.Or(options.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), os.Getenv("AWS_ENDPOINT"), profile["endpoint_url"])
	endpoint, err := parseEndpoint(cmp.Or(custom, "s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	region := cmp.Or(options.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profile["region"])
	provider, err := chooseCredentials(profile, region, stsEndpoint(endpoint, region))
	if err != nil {
		return nil, err
	}
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if bundle := cmp.Or(os.Getenv("AWS_CA_BUNDLE"), profile["ca_bundle"]); bundle != "" {
		if tlsConfig.RootCAs, err = sockets.ReadRoots(bundle); err != nil {
			return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
	}
	lookup := minio.BucketLookupAuto
	if options.PathStyle || isTrue("AWS_S3_FORCE_PATH_STYLE") {
		lookup = minio.BucketLookupPath
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.New(provider), Secure: endpoint.Scheme == "https", Region: region, BucketLookup: lookup,
		Transport:  newTransport(cmp.Or(options.Timeout, DefaultTimeout), tlsConfig),
		MaxRetries: 1, // ours also cover replies that are cut short
	})
	if err != nil {
		return nil, err
	}
	return &store{client: client, bucket: bucket, prefix: prefix, retryFor: options.RetryFor, pageSize: 1000}, nil
}

func isTrue(variable string) bool { return strings.EqualFold(os.Getenv(variable), "true") }

func parseEndpoint(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.Path != "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("the S3 endpoint must have the form https://host[:port] or http://host[:port]")
	}
	return u, nil
}

func stsEndpoint(s3Endpoint *url.URL, region string) string {
	switch custom := os.Getenv("AWS_ENDPOINT_URL_STS"); {
	case custom != "":
		return custom
	case !strings.Contains(s3Endpoint.Host, ".amazonaws.com"):
		return s3Endpoint.String()
	case strings.HasPrefix(region, "cn-"):
		return "https://sts." + region + ".amazonaws.com.cn"
	}
	return "https://sts." + cmp.Or(region, "us-east-1") + ".amazonaws.com"
}

// profile is the settings of one AWS profile, from both of its files.
type profile map[string]string

// loadProfile returns an empty profile only for the empty name, which stands for the default.
func loadProfile(name string) (profile, error) {
	p, chosen := profile{}, cmp.Or(name, "default")
	for _, file := range [][2]string{{"AWS_CONFIG_FILE", "config"}, {"AWS_SHARED_CREDENTIALS_FILE", "credentials"}} {
		path := cmp.Or(os.Getenv(file[0]), filepath.Join(os.Getenv("HOME"), ".aws", file[1]))
		settings, err := ini.LoadSources(ini.LoadOptions{Loose: true, AllowNestedValues: true}, path)
		if errors.Is(err, os.ErrPermission) {
			continue // as under sudo, with another user's HOME
		} else if err != nil { // whose text might quote a key
			return nil, fmt.Errorf("%s cannot be read as an AWS settings file", path)
		}
		for _, section := range []string{"profile " + chosen, chosen} {
			for key, value := range settings.Section(section).KeysHash() {
				p[key] = value
			}
		}
	}
	if name != "" && len(p) == 0 {
		return nil, fmt.Errorf("the AWS profile %q is in neither ~/.aws/config nor ~/.aws/credentials, or they are not readable", name)
	}
	return p, nil
}

// chooseCredentials picks one source, in the order of the AWS tools. The
// library's own chain would hide a source's error and go on unsigned.
func chooseCredentials(p profile, region, sts string) (credentials.Provider, error) {
	id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
	switch {
	case id != "" && secret != "":
		return &credentials.EnvAWS{}, nil
	case id != "" || secret != "":
		return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	case p["role_arn"] != "":
		return assumeRole(p, region, sts)
	case cmp.Or(p["aws_access_key_id"], p["aws_secret_access_key"], p["credential_process"], p["sso_role_name"]) != "":
		return &credentials.FileAWSCredentials{}, nil
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return machineRole{&credentials.IAM{Endpoint: sts}}, nil
	case isTrue("AWS_EC2_METADATA_DISABLED") &&
		cmp.Or(os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) == "":
		return nil, errors.New("there are no AWS credentials; " + credentialsAdvice)
	}
	return machineRole{&credentials.IAM{}}, nil
}

const credentialsAdvice = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"

// machineRole is the role of an instance, a container or a web identity.
type machineRole struct{ *credentials.IAM }

func (m machineRole) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := m.IAM.RetrieveWithCredContext(cc)
	if err != nil {
		err = fmt.Errorf("there are no AWS keys, and this machine's role gave none (%w); %s", err, credentialsAdvice)
	}
	return value, err
}

func assumeRole(p profile, region, sts string) (credentials.Provider, error) {
	source, err := loadProfile(p["source_profile"])
	if err != nil {
		return nil, err
	}
	if p["source_profile"] == "" || source["aws_access_key_id"] == "" {
		return nil, errors.New("an AWS profile with role_arn needs a source_profile that holds keys")
	}
	return &credentials.STSAssumeRole{STSEndpoint: sts, Options: credentials.STSAssumeRoleOptions{
		AccessKey: source["aws_access_key_id"], SecretKey: source["aws_secret_access_key"], SessionToken: source["aws_session_token"],
		RoleARN: p["role_arn"], RoleSessionName: cmp.Or(p["role_session_name"], "pgcinch"), ExternalID: p["external_id"],
		Location: cmp.Or(region, "us-east-1"),
	}}, nil
}
