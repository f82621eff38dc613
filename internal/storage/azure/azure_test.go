package azure_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/azure"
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

// azureMock stands for the store and for the service of a managed identity. The blob "who" holds
// the authorization of its request. Any other is refused, with its name as the code.
func azureMock(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Ms-Request-Id", "1")
	switch name := path.Base(r.URL.Path); name {
	case "identity":
		fmt.Fprintf(w, `{"access_token": "managed", "token_type": "Bearer", "expires_on": "%d"}`, time.Now().Add(time.Hour).Unix())
	case "who":
		w.Header().Set("ETag", "1")
		how, _, _ := strings.Cut(r.Header.Get("Authorization"), ":")
		fmt.Fprintf(w, "%s%s", how, r.FormValue("sig"))
	default:
		w.Header().Set("X-Ms-Error-Code", name)
		w.WriteHeader(http.StatusConflict)
	}
}

func TestCredentials(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(azureMock))
	defer mock.Close()
	const key, sas, text = "c2VjcmV0", "?sv=1&sig=secret", "AZURE_STORAGE_CONNECTION_STRING="
	account := "AZURE_STORAGE_ACCOUNT=pg AZURE_STORAGE_SERVICE_ENDPOINT=" + mock.URL + " "
	for _, c := range []struct{ name, variables, want, failure string }{
		{"key", account + "AZURE_STORAGE_KEY=" + key, "SharedKey pg", ""},
		{"WAL-G's key", account + "AZURE_STORAGE_ACCESS_KEY=" + key, "SharedKey pg", ""},
		{"SAS", account + "AZURE_STORAGE_SAS_TOKEN=" + sas, "secret", ""},
		{"connection string", account + text + "accountName=other;AccountKey=" + key + ";BlobEndpoint=" + mock.URL + "/;", "SharedKey other", ""},
		{"identity", account + "AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential IDENTITY_HEADER=h IDENTITY_ENDPOINT=" + mock.URL + "/identity", "Bearer managed", ""},
		{"no identity", account, "", "who: there are no Azure credentials"},
		{"no account", "", "", "AZURE_STORAGE_ACCOUNT"},
		{"address as account", "AZURE_STORAGE_ACCOUNT=pg.example/secret", "", "only letters and digits"},
		{"bad key", account + "AZURE_STORAGE_KEY=secret!", "", "base64"},
		{"bad SAS", account + "AZURE_STORAGE_SAS_TOKEN=https://pg.example/" + sas, "", "without the address"},
		{"bad connection string", text + "secret", "", "must have the form"},
		{"token in the clear", account + "AZURE_STORAGE_SERVICE_ENDPOINT=http://store.example", "", "unencrypted"},
		{"no server", account + "AZURE_STORAGE_SERVICE_ENDPOINT=http://127.0.0.1:1 AZURE_STORAGE_SAS_TOKEN=" + sas, "", "refused"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s3test.Setenv(t, strings.Fields(c.variables)...)
			s, err := azure.Open("wal", "main/", remote.Options{})
			got := ""
			if err == nil {
				got, err = st.ReadAll(s.Get(t.Context(), "who"))
			}
			if c.failure != "" {
				if st.WantFault(t, err, c.failure); strings.Contains(fmt.Sprint(err), "secret") {
					t.Errorf("the message quotes a secret: %v", err)
				}
			} else if got != c.want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestTheEndpointFollowsFromTheAccount(t *testing.T) {
	for text, want := range map[string]string{
		"AccountName=pg;AccountKey=c2VjcmV0":                                  "https://pg.blob.core.windows.net",
		"AccountName=pg;AccountKey=c2VjcmV0;EndpointSuffix=sovereign.example": "https://pg.blob.sovereign.example",
		"UseDevelopmentStorage=true":                                          "http://127.0.0.1:10000/devstoreaccount1",
	} {
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", text)
		s, err := azure.Open("wal", "main/", remote.Options{}) // which sends nothing
		if pgtest.Must(t, err); s.Identity() != want+" azure://wal/main" {
			t.Errorf("%s: got %s", text, s.Identity())
		}
	}
}

func TestArchivedAndImmutableBlobs(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(azureMock))
	defer mock.Close()
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=pg;AccountKey=c2VjcmV0;BlobEndpoint="+mock.URL)
	s, err := azure.Open("wal", "", remote.Options{})
	pgtest.Must(t, err)
	for _, code := range []string{"BlobArchived", "BlobBeingRehydrated"} {
		_, err = s.Get(t.Context(), code)
		st.WantErr(t, err, storage.ErrCold)
		st.WantErr(t, storage.Put(t.Context(), s, code, ""), storage.ErrExists)
	}
	const immutable = "BlobImmutableDueToPolicy"
	st.WantErr(t, storage.Put(t.Context(), s, immutable, ""), storage.ErrExists)
	st.WantFault(t, s.Remove(t.Context(), immutable), immutable)
}
