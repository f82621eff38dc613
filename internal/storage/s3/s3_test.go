package s3_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
	"github.com/pgcinch/pgcinch/internal/storage/s3"
	st "github.com/pgcinch/pgcinch/internal/storage/storagetest"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

var outside *stores.Outside

func TestMain(m *testing.M) {
	outside = stores.Isolate()
	os.Exit(m.Run())
}

// awsMock stands for S3, STS and the services that give a container or an instance its role. An
// object holds the access key and the region that its request was signed for. A role's key tells how it was got.
func awsMock(w http.ResponseWriter, r *http.Request) {
	const expiry = "2999-01-01T00:00:00Z"
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	scope := strings.Split(credential+"//", "/")
	switch action := r.FormValue("Action"); {
	case action != "":
		fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult><Credentials><AccessKeyId>%[1]s:%[3]s</AccessKeyId>
			<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%[2]s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`, action, expiry, scope[0])
	case r.URL.Path == "/latest/api/token":
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "600")
		fmt.Fprintf(w, "token")
	case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
		fmt.Fprintf(w, "instance")
	case !strings.HasPrefix(r.URL.Path, "/wal/"):
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "s", "Token": "t", "Expiration": %q}`, filepath.Base(r.URL.Path), expiry)
	default:
		w.Header().Set("ETag", `"1"`)
		fmt.Fprintf(w, "%s %s", scope[0], scope[2])
	}
}

func read(t *testing.T, options s3.Options) (string, error) {
	s, err := s3.Open(t.Context(), "wal", "main/", options, remote.Options{})
	if err != nil {
		return "", err
	}
	defer s.Close()
	return st.ReadAll(s.Get(t.Context(), "who"))
}

func write(t *testing.T, path, content string) string {
	pgtest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	pgtest.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

const noKeys = "AWS_ACCESS_KEY_ID= AWS_SECRET_ACCESS_KEY= "

func TestSettingsComeFromVariablesProfilesAndRoles(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(awsMock))
	defer mock.Close()
	home := t.TempDir()
	write(t, home+"/.aws/config", `[profile backup]
region = eu-west-3
endpoint_url = `+mock.URL+`
[profile role]
role_arn = arn:aws:iam::1:role/wal
source_profile = backup
[profile sourced]
role_arn = arn:aws:iam::1:role/wal
credential_source = Ec2InstanceMetadata
[profile process]
credential_process = echo '{"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "s"}'
`)
	keys := "[backup]\naws_access_key_id = profiled\naws_secret_access_key = s\n[default]\naws_access_key_id = default\naws_secret_access_key = s\n"
	write(t, home+"/.aws/credentials", keys)
	var (
		profiles = noKeys + "AWS_CONFIG_FILE= AWS_SHARED_CREDENTIALS_FILE= HOME=" + home + " "
		windows  = "AWS_SHARED_CREDENTIALS_FILE=" + write(t, home+"/crlf", "\uFEFF"+strings.ReplaceAll(keys, "\n", "\r\n"))
		identity = "AWS_ROLE_ARN=arn:aws:iam::1:role/wal AWS_WEB_IDENTITY_TOKEN_FILE=" + write(t, home+"/token", "token")
		instance = "AWS_EC2_METADATA_DISABLED=false "
	)
	for _, c := range []struct{ name, variables, want, failure string }{
		{"variables", "AWS_REGION=ap-east-1", s3test.AccessKey + " ap-east-1", ""},
		{"no region", "AWS_REGION=", s3test.AccessKey + " us-east-1", ""},
		{"default region", "AWS_REGION= AWS_DEFAULT_REGION=ap-east-1", s3test.AccessKey + " ap-east-1", ""},
		{"WAL-G's endpoint", "AWS_ENDPOINT_URL_S3= AWS_ENDPOINT=" + mock.URL, s3test.AccessKey + " us-east-1", ""},
		{"endpoint of all services", "AWS_ENDPOINT_URL_S3= AWS_ENDPOINT=127.0.0.1:1 AWS_ENDPOINT_URL=" + mock.URL, s3test.AccessKey + " us-east-1", ""},
		{"default profile", profiles, "default us-east-1", ""},
		{"profile", profiles + "AWS_PROFILE=backup AWS_REGION= AWS_ENDPOINT_URL_S3=", "profiled eu-west-3", ""},
		{"profile from Windows", profiles + "AWS_PROFILE=backup " + windows, "profiled us-east-1", ""},
		{"process", profiles + "AWS_PROFILE=process", "process us-east-1", ""},
		{"assumed role", profiles + "AWS_PROFILE=role", "AssumeRole:profiled us-east-1", ""},
		{"credential_source", profiles + instance + "AWS_PROFILE=sourced", "AssumeRole:instance us-east-1", ""},
		{"instance", noKeys + instance, "instance us-east-1", ""},
		{"container", noKeys + "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + mock.URL + "/container", "container us-east-1", ""},
		{"web identity before a profile's keys", profiles + identity, "AssumeRoleWithWebIdentity: us-east-1", ""},
		{"nothing", noKeys, "", "no AWS credentials"},
		{"half a key", "AWS_SECRET_ACCESS_KEY=", "", "set both"},
		{"unknown profile", profiles + "AWS_PROFILE=typo", "", `"typo" is in neither ` + home + "/.aws/config"},
		{"endpoint with a path", "AWS_ENDPOINT_URL_S3=" + mock.URL + "/wal", "", "must have the form"},
		{"endpoint without TLS", "AWS_ENDPOINT_URL_S3=" + mock.Listener.Addr().String(), "", "http://"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s3test.UseEndpoint(t, mock.URL)
			s3test.Setenv(t, "AWS_ENDPOINT_URL_STS="+mock.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+mock.URL)
			s3test.Setenv(t, strings.Fields(c.variables)...)
			got, err := read(t, s3.Options{})
			if c.failure != "" {
				st.WantFault(t, err, c.failure)
			} else if got != c.want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestAWebIdentitysTokenStaysAwayFromTheS3Endpoint(t *testing.T) {
	custom := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the S3 endpoint got %s %s", r.Method, r.URL)
	}))
	defer custom.Close()
	for variable, options := range map[string]s3.Options{
		"AWS_ENDPOINT_URL_S3=" + custom.URL: {}, "AWS_ENDPOINT=" + custom.URL: {}, "AWS_ENDPOINT=": {Endpoint: custom.URL},
	} {
		s3test.UseEndpoint(t, "")
		s3test.Setenv(t, append(strings.Fields(noKeys), variable, "AWS_REGION=eu-west-3", "AWS_MAX_ATTEMPTS=1",
			"AWS_ROLE_ARN=arn:aws:iam::1:role/wal", "AWS_WEB_IDENTITY_TOKEN_FILE="+write(t, t.TempDir()+"/token", "token"))...)
		_, err := read(t, options)
		st.WantFault(t, err, "no AWS credentials")
		if asked := slices.Compact(outside.Hosts()); !slices.Equal(asked, []string{"sts.eu-west-3.amazonaws.com:443"}) {
			t.Errorf("%s: the proxy was asked for %q", variable, asked)
		}
	}
}

func TestTheBucketIsInTheHostOnlyWhereThatIsUsual(t *testing.T) {
	for _, c := range []struct {
		options        s3.Options
		variable, want string
	}{
		{s3.Options{Region: "eu-west-3"}, "", "wal.s3.eu-west-3.amazonaws.com"},
		{s3.Options{Region: "eu-west-3", Endpoint: "s3.amazonaws.com"}, "", "wal.s3.eu-west-3.amazonaws.com"},
		{s3.Options{PathStyle: true}, "", "s3.us-east-1.amazonaws.com"},
		{s3.Options{}, "true", "s3.us-east-1.amazonaws.com"},
		{s3.Options{Endpoint: "minio.example"}, "", "minio.example"},
	} {
		s3test.UseEndpoint(t, "")
		t.Setenv("AWS_S3_FORCE_PATH_STYLE", c.variable)
		_, err := read(t, c.options)
		if asked := outside.Hosts(); !slices.Equal(asked, []string{c.want + ":443"}) {
			t.Errorf("%+v: the proxy was asked for %q (%v); want %s", c.options, asked, err, c.want)
		}
	}
}

func TestTrustsOnlyKnownCertificates(t *testing.T) {
	mock := httptest.NewUnstartedServer(http.HandlerFunc(awsMock))
	mock.Config.ErrorLog = log.New(io.Discard, "", 0)
	mock.StartTLS()
	defer mock.Close()
	s3test.UseEndpoint(t, mock.URL)
	_, err := read(t, s3.Options{})
	st.WantFault(t, err, "AWS_CA_BUNDLE")

	bundle := write(t, t.TempDir()+"/ca.pem", "\uFEFF"+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw})))
	for _, variable := range []string{"AWS_CA_BUNDLE=" + bundle, "AWS_CONFIG_FILE=" + write(t, bundle+".config", "[default]\nca_bundle = "+bundle)} {
		s3test.UseEndpoint(t, mock.URL)
		s3test.Setenv(t, variable)
		_, err = read(t, s3.Options{})
		pgtest.Must(t, err)
	}
}

func TestRefusals(t *testing.T) {
	const succeeds = ""
	for _, c := range []struct {
		status                int
		code, region, failure string
	}{
		{400, "ThrottlingException", "", succeeds},
		{400, "RequestTimeout", "", succeeds},
		{400, "XAmzContentSHA256Mismatch", "", succeeds},
		{409, "ConditionalRequestConflict", "", succeeds},
		{503, "SlowDown", "", succeeds},
		{301, "PermanentRedirect", "eu-west-3", succeeds},
		{400, "AuthorizationHeaderMalformed", "garage", succeeds},
		{403, "InvalidObjectState", "", storage.ErrCold.Error()},
		{403, "SignatureDoesNotMatch", "", "check the credentials"},
		{400, "InvalidArgument", "", "the reason (InvalidArgument)"},
	} {
		var refused atomic.Bool
		mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if refused.Swap(true) {
				awsMock(w, r)
				return
			}
			inBody := c.region
			if c.status == http.StatusMovedPermanently {
				w.Header().Set("X-Amz-Bucket-Region", c.region)
				inBody = ""
			}
			http.Error(w, fmt.Sprintf("<Error><Code>%s</Code><Message>the reason</Message><Region>%s</Region></Error>", c.code, inBody), c.status)
		}))
		s3test.UseEndpoint(t, mock.URL)
		got, err := read(t, s3.Options{RetryFor: time.Minute})
		if c.failure != succeeds {
			st.WantFault(t, err, c.failure)
		} else if err != nil || !strings.HasSuffix(got, c.region) {
			t.Errorf("%s: got %q, %v", c.code, got, err)
		}
		mock.Close()
	}
}

func TestRemoveReportsAnObjectThatABatchLeft(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<DeleteResult><Deleted><Key>a</Key></Deleted><Error><Key>b</Key><Code>AccessDenied</Code></Error></DeleteResult>")
	}))
	defer mock.Close()
	s3test.UseEndpoint(t, mock.URL)
	s, err := s3.Open(t.Context(), "wal", "", s3.Options{}, remote.Options{})
	pgtest.Must(t, err)
	st.WantFault(t, s.Remove(t.Context(), "a", "b"), "b was not removed")
}
