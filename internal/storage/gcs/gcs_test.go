package gcs_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/gcs"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
	st "github.com/pgcinch/pgcinch/internal/storage/storagetest"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

func TestMain(m *testing.M) {
	stores.Isolate()
	os.Exit(m.Run())
}

// googleMock stands for the store, the token service and an instance's metadata service.
// The object "who" holds the authorization of its request.
func googleMock(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch filepath.Base(r.URL.Path) {
	case "token":
		source := "instance"
		if r.FormValue("grant_type") != "" {
			source = "file"
		}
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, source)
	case "revoked":
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
	case "who":
		w.Header().Set("X-Goog-Generation", "1")
		fmt.Fprintf(w, "[%s]", r.Header.Get("Authorization"))
	case "absent":
		w.Header().Set("X-Guploader-Uploadid", "1")
		http.Error(w, "No such object: wal/absent", http.StatusNotFound)
	default:
		http.Error(w, `{"error": {"code": 403, "message": "no access"}}`, http.StatusForbidden)
	}
}

func TestCredentials(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(googleMock))
	defer mock.Close()
	write := func(content string) string {
		path := filepath.Join(t.TempDir(), "key.json")
		pgtest.WriteFile(t, path, []byte(content))
		return "GOOGLE_APPLICATION_CREDENTIALS=" + path
	}
	keyFile := func(tokenPath string) string {
		text, err := json.Marshal(map[string]string{"type": "service_account", "client_email": "wal@example.com", "private_key": newKey(t), "token_uri": mock.URL + tokenPath})
		pgtest.Must(t, err)
		return string(text)
	}
	host := mock.Listener.Addr().String()
	for _, c := range []struct{ name, endpoint, variable, want, failure string }{
		{"emulator", "", "STORAGE_EMULATOR_HOST=" + host, "[]", ""},
		{"key file", mock.URL, write(keyFile("/token")), "[Bearer file]", ""},
		{"key file from Windows", mock.URL, write("\uFEFF" + keyFile("/token") + "\r\n"), "[Bearer file]", ""},
		{"instance", mock.URL, "GCE_METADATA_HOST=" + host, "[Bearer instance]", ""},
		{"revoked key", mock.URL, write(keyFile("/revoked")), "", "who: the Google credentials gave no token"},
		{"not a key file", mock.URL, write("secret"), "", "not a key file"},
		{"missing file", mock.URL, "GOOGLE_APPLICATION_CREDENTIALS=/nonexistent", "", "no such file"},
		{"token in the clear", "http://store.example", write(keyFile("/token")), "", "unencrypted"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s3test.Setenv(t, c.variable)
			s, err := gcs.Open(t.Context(), "wal", "main/", gcs.Options{Endpoint: c.endpoint}, remote.Options{})
			got := ""
			if err == nil {
				got, err = st.ReadAll(s.Get(t.Context(), "who"))
			}
			if c.failure != "" {
				if st.WantFault(t, err, c.failure); strings.Contains(fmt.Sprint(err), "secret") {
					t.Errorf("the message quotes the file: %v", err)
				}
			} else if got != c.want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func newKey(t *testing.T) string {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	pgtest.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

func TestRefusalsThatTheEmulatorDoesNotMake(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(googleMock))
	defer mock.Close()
	t.Setenv("STORAGE_EMULATOR_HOST", mock.URL)
	s, err := gcs.Open(t.Context(), "wal", "", gcs.Options{}, remote.Options{})
	pgtest.Must(t, err)
	_, err = s.Get(t.Context(), "absent")
	st.WantErr(t, err, storage.ErrNotFound)
	_, err = s.Get(t.Context(), "forbidden")
	st.WantFault(t, err, "no access (status 403); check the credentials")
}
