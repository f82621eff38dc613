// Package stores starts a real server of each kind of store on loopback: MinIO, fake-gcs-server,
// Azurite and OpenSSH. A test that runs the program needs only this:
//
//	stores.ForEach(t, func(t *testing.T, server *stores.Server) {
//		cmd := pgtest.Command(program, "wal", "push", "--archive", server.NewURL(t), file)
//		cmd.Env = append(cmd.Env, server.Env...)
//	})
package stores

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
	"github.com/pgcinch/pgcinch/internal/testutil/loopback"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

// Kind is a kind of store, named as the scheme of its URLs.
type Kind string

// The kinds.
const (
	Dir   Kind = "file"
	S3    Kind = "s3"
	GCS   Kind = "gs"
	Azure Kind = "azure"
	SFTP  Kind = "sftp"
)

// Kinds returns all kinds.
func Kinds() []Kind { return []Kind{Dir, S3, GCS, Azure, SFTP} }

// Server is a running server, or stands for the local disk.
type Server struct {
	Kind Kind
	// Endpoint is http://host:port for an object store, and host:port for SFTP.
	Endpoint string
	// Env holds the NAME=value entries with which the program reaches the server. The files
	// that they name, and a local store's folder, belong to the user of pgtest.Command.
	Env []string
	// Options do the same for location.Open, after Setenv.
	Options location.Options

	base   string // of the URLs
	stores atomic.Int64
}

// ForEach runs test with a server of each kind, as subtests.
func ForEach(t *testing.T, test func(*testing.T, *Server)) {
	t.Helper()
	for _, kind := range Kinds() {
		t.Run(string(kind), func(t *testing.T) { test(t, Start(t, kind)) })
	}
}

// Start starts a server for the length of a test. It sets no variables, so parallel tests can call it.
func Start(t testing.TB, kind Kind) *Server {
	t.Helper()
	s := &Server{Kind: kind, base: string(kind) + "://" + s3test.Bucket, Options: location.Options{RetryFor: remote.DefaultRetryFor}}
	s.Options.S3.RetryFor = remote.DefaultRetryFor
	switch kind {
	case S3:
		s.Endpoint = s3test.Launch(t).URL
	case GCS:
		s.Endpoint = startFakeGCS(t)
	case Azure:
		s.Endpoint = startAzurite(t)
	case SFTP:
		s.startSSH(t)
	}
	s.Env = append(s.Env, s.EnvThrough(s.Endpoint)...)
	return s
}

// EnvThrough is Env for an object store that is reached at another endpoint, such as a proxy's.
func (s *Server) EnvThrough(endpoint string) []string {
	switch s.Kind {
	case S3:
		return s3test.Env(endpoint)
	case GCS:
		return []string{"STORAGE_EMULATOR_HOST=" + endpoint}
	case Azure:
		return []string{fmt.Sprintf("AZURE_STORAGE_CONNECTION_STRING=AccountName=%[1]s;AccountKey=%s;BlobEndpoint=%s/%[1]s", AzureAccount, AzureKey, endpoint)}
	}
	return nil
}

// NewURL returns the URL of a new, empty store.
func (s *Server) NewURL(t testing.TB) string {
	t.Helper()
	switch s.Kind {
	case Dir:
		return pgtest.TempDir(t)
	case SFTP:
		dir := pgtest.TempDir(t)
		GiveToSFTPUser(t, dir)
		return s.base + dir
	}
	return fmt.Sprintf("%s/store-%d", s.base, s.stores.Add(1))
}

// Setenv puts Env into this process's environment for the length of a test. Servers that
// pgtest starts afterwards inherit it, except for the PGCINCH variables of SFTP.
func (s *Server) Setenv(t testing.TB) {
	t.Helper()
	s3test.Setenv(t, s.Env...)
}

// Open opens a store for the length of a test. Call Setenv first.
func (s *Server) Open(t testing.TB, url string) storage.Store {
	t.Helper()
	for _, variable := range s.EnvThrough(s.Endpoint) {
		if name, value, _ := strings.Cut(variable, "="); value != "" && os.Getenv(name) == "" {
			t.Fatalf("%s is not set, so the store could be sought at its real provider; call Setenv", name)
		}
	}
	store, err := location.Open(t.Context(), url, s.Options)
	pgtest.Must(t, err)
	t.Cleanup(func() { pgtest.Must(t, store.Close()) })
	return store
}

func startFakeGCS(t testing.TB) string {
	t.Helper()
	program := loopback.Find(t, "fake-gcs-server", filepath.Join(pgtest.CacheDir(), "fake-gcs-server/fake-gcs-server"), "fake-gcs-server")
	return "http://" + loopback.Start(t, func(port string) *exec.Cmd {
		cmd := exec.Command(program, "-scheme", "http", "-host", loopback.Host, "-port", port, "-backend", "memory", "-log-level", "error")
		cmd.Env = []string{}
		return cmd
	}, func(ctx context.Context, address string) error {
		return send(ctx, http.MethodPost, "http://"+address+"/storage/v1/b", `{"name": "`+s3test.Bucket+`"}`)
	})
}

// send makes a request that must succeed.
func send(ctx context.Context, method, url, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	reply, err := remote.ReadBody(response)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s: %s", response.Status, reply)
	}
	return err
}
