package gcs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/pgcinch/pgcinch/internal/storage/remote"
	"github.com/pgcinch/pgcinch/internal/storage/userfile"
)

const scope = "https://www.googleapis.com/auth/devstorage.read_write"

// findCredentials returns Google's application default credentials.
func findCredentials(ctx context.Context, timeout time.Duration) (oauth2.TokenSource, error) {
	// The source keeps the context, and renews its token long after Open.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Timeout: timeout})
	path := os.Getenv("GOOGLE_APPLICATION_CREDENTIALS")
	if path == "" {
		source, err := google.DefaultTokenSource(ctx, scope)
		if err != nil {
			return nil, fmt.Errorf("there are no Google credentials (%w); name a key file in GOOGLE_APPLICATION_CREDENTIALS", err)
		}
		return source, nil
	}
	text, err := userfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("GOOGLE_APPLICATION_CREDENTIALS: %w", err)
	}
	var file struct{ Type google.CredentialsType }
	if json.Unmarshal(text, &file) != nil { // whose error might quote the key
		return nil, fmt.Errorf("GOOGLE_APPLICATION_CREDENTIALS: %s is not a key file in JSON", path)
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, text, file.Type, scope)
	if err != nil {
		return nil, fmt.Errorf("GOOGLE_APPLICATION_CREDENTIALS: %s: %w", path, err)
	}
	return credentials.TokenSource, nil
}

func (s *server) authorize(request *http.Request) error {
	if s.tokens == nil {
		return nil
	}
	token, err := s.tokens.Token()
	if err == nil {
		token.SetAuthHeader(request)
		return nil
	}
	err = fmt.Errorf("the Google credentials gave no token: %w", err)
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && !remote.IsTransient(refused.Response.StatusCode) {
		return remote.Final(err)
	}
	return err
}
