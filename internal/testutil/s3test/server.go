// Package s3test starts a real S3 server, MinIO, on loopback, and a proxy that
// can delay or spoil its replies. Tests and benchmarks share it.
package s3test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// The server's one bucket, and its keys.
const (
	Bucket    = "wal"
	AccessKey = "pgcinch-test"
	SecretKey = "pgcinch-test-secret"
)

// Server is a running MinIO.
type Server struct {
	URL    string
	Client *minio.Client
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts a server for the length of a test, and points the AWS variables at it.
func Start(t testing.TB) *Server {
	t.Helper()
	if testing.Short() {
		t.Skip("needs an S3 server, which -short leaves out")
	}
	program, err := exec.LookPath(filepath.Join(pgtest.CacheDir(), "minio/bin/minio"))
	if err != nil {
		if program, err = exec.LookPath("minio"); err != nil {
			pgtest.Missing(t, "MinIO")
		}
	}
	var s *Server
	for range 5 { // another process may take the port first
		if s, err = launch(program, t.TempDir(), fmt.Sprintf("127.0.0.1:%d", pgtest.FreePort(t))); err == nil {
			break
		}
	}
	pgtest.Must(t, err)
	t.Cleanup(s.stop)
	UseEndpoint(t, s.URL)
	return s
}

// UseEndpoint replaces all AWS variables for the length of a test. They lead a client to url
// with static keys, and keep it from the developer's profiles and from any role look-up.
func UseEndpoint(t testing.TB, url string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": url, "AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey,
		"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
}

func launch(program, dir, address string) (*Server, error) {
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + address, Client: client, exited: make(chan struct{})}
	var log strings.Builder
	s.cmd = exec.Command(program, "server", "--quiet", "--address", address, filepath.Join(dir, "data"))
	s.cmd.Env = []string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off",
	}
	s.cmd.Stdout, s.cmd.Stderr, s.cmd.SysProcAttr = &log, &log, pgtest.EndWithParent(syscall.SIGKILL)
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = s.cmd.Wait() // the log says why it ended
		close(s.exited)
	}()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	for s.Client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) != nil {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-s.exited:
		case <-ctx.Done():
		}
		s.stop()
		return nil, fmt.Errorf("MinIO did not start: %s", &log)
	}
	return s, nil
}

func (s *Server) stop() {
	_ = s.cmd.Process.Kill() // fails only if it has ended
	<-s.exited
}
