package store

import (
	"encoding/pem"
	"errors"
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

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

const s3Location = "s3://" + s3test.Bucket + "/main"

// wantFault demands an error that is neither absence nor a taken name.
func wantFault(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || errors.Is(err, ErrAbsent) || errors.Is(err, ErrExists) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want a failure with %q", err, phrase)
	}
}

func TestS3WithFaults(t *testing.T) {
	server := s3test.Start(t)
	content := noise(100_000)
	pgtest.Must(t, Put(open(t, s3Location, S3Options{}), "old", content))

	for name, fault := range s3test.Faults() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := server.NewProxy()
			defer proxy.Close()
			options := S3Options{Endpoint: proxy.URL, RetryFor: time.Minute}
			if name == "stall" {
				options.Timeout = 500 * time.Millisecond
			}
			patient := open(t, s3Location, options)
			once := func() { proxy.Set(s3test.Nth(1, new(atomic.Int64), fault)) }
			once()
			wantContent(t, patient, "old", content)
			once()
			if got, err := patient.Lookup("old", nil); !slices.Equal(got, []string{"old"}) {
				t.Errorf("found %q, %v", got, err)
			}
			once()
			if err := Put(patient, name, content); err != nil && !errors.Is(err, ErrExists) {
				t.Error(err)
			}
			wantContent(t, patient, name, content)

			proxy.Set(fault)
			options.RetryFor = 150 * time.Millisecond
			hasty := open(t, s3Location, options)
			_, err := names(hasty)
			wantErr(t, err, ErrUnreachable)
			wantErr(t, Put(hasty, name+" again", content), ErrUnreachable)
			// Each half of a cut reply is progress, down to the last byte.
			_, err = read(hasty, "old")
			wantErr(t, err, ErrUnreachable)
		})
	}
}

func TestS3RefusalsAreExplainedAndNotAbsence(t *testing.T) {
	proxy := s3test.Start(t).NewProxy()
	defer proxy.Close()
	options := S3Options{Endpoint: proxy.URL}
	_, err := read(open(t, "s3://no-such-bucket", options), "name")
	wantFault(t, err, "does not exist")
	_, err = read(open(t, s3Location, S3Options{Endpoint: strings.TrimPrefix(proxy.URL, "http://")}), "name")
	wantFault(t, err, "http://")

	proxy.Set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut { // as old servers do
			w.Header().Set("ETag", `"1"`)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	wantFault(t, CheckNeverReplaces(open(t, s3Location, options)), "ignores conditional writes")

	proxy.Set(s3test.Status(http.StatusNotFound)) // a gateway that has lost its route
	_, err = read(open(t, s3Location, options), "name")
	wantFault(t, err, "404")

	proxy.Set(nil)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	_, err = read(open(t, s3Location, options), "name")
	wantFault(t, err, "check the credentials")
}

// awsMock stands for S3, STS and the container's credential service at once. The
// object "who" holds the access key and the region that its request was signed for.
func awsMock(w http.ResponseWriter, r *http.Request) {
	const expiry = "2999-01-01T00:00:00Z"
	switch action := r.FormValue("Action"); {
	case action != "":
		fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult><Credentials><AccessKeyId>%[1]s</AccessKeyId>
			<SecretAccessKey>s</SecretAccessKey><Expiration>%[2]s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`, action, expiry)
	case r.URL.Path == "/role":
		fmt.Fprintf(w, `{"AccessKeyId": "container", "SecretAccessKey": "s", "Expiration": %q}`, expiry)
	default:
		_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		scope := strings.Split(credential+"//", "/")
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		w.Header().Set("ETag", `"1"`)
		fmt.Fprintf(w, "%s %s", scope[0], scope[2])
	}
}

func TestS3SettingsComeFromVariablesProfilesAndRoles(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(awsMock))
	defer mock.Close()
	dir := t.TempDir()
	write := func(name, content string) string {
		pgtest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	config := write("config", "[profile backup]\nregion = eu-west-3\n[profile role]\nrole_arn = arn:aws:iam::1:role/wal\nsource_profile = backup\n")
	keys := "[backup]\naws_access_key_id = profiled\naws_secret_access_key = s\n"
	noKeys := "AWS_ACCESS_KEY_ID= AWS_SECRET_ACCESS_KEY= "
	profiles := noKeys + "AWS_CONFIG_FILE=" + config + " AWS_SHARED_CREDENTIALS_FILE="
	for _, c := range []struct{ name, variables, want, failure string }{
		{"variables", "AWS_REGION=ap-east-1", s3test.AccessKey + " ap-east-1", ""},
		{"profile", profiles + write("keys", keys) + " AWS_PROFILE=backup AWS_REGION=", "profiled eu-west-3", ""},
		{"profile from Windows", profiles + write("crlf", "\uFEFF"+strings.ReplaceAll(keys, "\n", "\r\n")) + " AWS_PROFILE=backup", "profiled us-east-1", ""},
		{"assumed role", profiles + write("keys", keys) + " AWS_PROFILE=role", "AssumeRole us-east-1", ""},
		{"container", noKeys + "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + mock.URL + "/role", "container us-east-1", ""},
		{"web identity", noKeys + "AWS_ROLE_ARN=wal AWS_WEB_IDENTITY_TOKEN_FILE=" + write("token", "t"), "AssumeRoleWithWebIdentity us-east-1", ""},
		{"nothing", noKeys, "", "no AWS credentials"},
		{"half a key", "AWS_SECRET_ACCESS_KEY=", "", "set both"},
		{"unknown profile", "AWS_PROFILE=typo", "", `"typo"`},
		{"endpoint with a path", "AWS_ENDPOINT_URL_S3=" + mock.URL + "/wal", "", "must have the form"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s3test.UseEndpoint(t, mock.URL)
			for variable := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			s, err := Open(s3Location, nil, S3Options{})
			if c.failure != "" {
				wantFault(t, err, c.failure)
				return
			}
			pgtest.Must(t, err)
			wantContent(t, s, "who", c.want)
		})
	}
}

func TestS3TrustsOnlyKnownCertificates(t *testing.T) {
	mock := httptest.NewUnstartedServer(http.HandlerFunc(awsMock))
	mock.Config.ErrorLog = log.New(io.Discard, "", 0)
	mock.StartTLS()
	defer mock.Close()
	s3test.UseEndpoint(t, mock.URL)
	_, err := read(open(t, s3Location, S3Options{}), "who")
	wantFault(t, err, "AWS_CA_BUNDLE")

	bundle := filepath.Join(t.TempDir(), "ca.pem")
	pgtest.Must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	wantContent(t, open(t, s3Location, S3Options{}), "who", s3test.AccessKey+" us-east-1")
}
