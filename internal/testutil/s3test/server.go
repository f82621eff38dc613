// Package s3test starts a real S3 server, MinIO, on loopback, and a proxy that
// can delay or spoil its replies. Tests and benchmarks share it.
package s3test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/pgcinch/pgcinch/internal/testutil/loopback"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// The server's one bucket, and its keys.
const (
	Bucket    = "wal"
	AccessKey = "pgcinch-test"
	SecretKey = "pgcinch-test-secret"
)

// Server is a running MinIO.
type Server struct{ URL string }

// Start starts a server for the length of a test, and points the AWS variables at it.
func Start(t testing.TB) *Server {
	t.Helper()
	s := Launch(t)
	UseEndpoint(t, s.URL)
	return s
}

// Launch is Start without the variables, so parallel tests can call it.
func Launch(t testing.TB) *Server {
	t.Helper()
	program := loopback.Find(t, "MinIO", filepath.Join(pgtest.CacheDir(), "minio/bin/minio"), "minio")
	dir := t.TempDir()
	return &Server{URL: "http://" + loopback.Start(t, func(port string) *exec.Cmd {
		cmd := exec.Command(program, "server", "--quiet", "--address", loopback.Host+":"+port, filepath.Join(dir, port))
		cmd.Env = []string{
			"HOME=" + dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
			"MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off",
		}
		return cmd
	}, makeBucket)}
}

func makeBucket(ctx context.Context, address string) error {
	_, err := s3.New(s3.Options{
		BaseEndpoint: new("http://" + address), UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
	}).CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(Bucket)})
	return err
}

// Env returns NAME=value entries that lead a client to url with static keys, and keep it
// from the developer's profiles and from any role look-up.
func Env(url string) []string {
	return []string{
		"AWS_ENDPOINT_URL_S3=" + url, "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true", "AWS_PROFILE=", "AWS_SESSION_TOKEN=", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// UseEndpoint replaces all AWS variables by those of Env, for the length of a test.
func UseEndpoint(t testing.TB, url string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			Setenv(t, name+"=")
		}
	}
	Setenv(t, Env(url)...)
}

// Setenv sets NAME=value entries for the length of a test. An empty value unsets the variable.
func Setenv(t testing.TB, variables ...string) {
	t.Helper()
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if t.Setenv(name, value); value == "" {
			pgtest.Must(t, os.Unsetenv(name))
		}
	}
}
