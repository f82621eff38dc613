package gcs

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

// exchange sends a request about the bucket, and returns the body of its reply.
func (s *server) exchange(request *http.Request) ([]byte, error) {
	response, err := s.send(request, "")
	if err != nil {
		return nil, err
	}
	return remote.ReadBody(response)
}

// send returns a successful response to a request about the named object, or about the bucket if the name is empty.
func (s *server) send(request *http.Request, name string) (*http.Response, error) {
	if err := s.authorize(request); err != nil {
		return nil, err
	}
	response, err := s.http.Do(request)
	if err != nil {
		return nil, remote.ExplainNoReply(err, "SSL_CERT_FILE")
	}
	if response.StatusCode < 300 {
		return response, nil
	}
	body, err := remote.ReadBody(response)
	if err != nil {
		return nil, err
	}
	var refusal struct{ Error struct{ Message string } }
	if json.Unmarshal(body, &refusal) != nil && response.Header.Get("X-Guploader-Uploadid") != "" {
		refusal.Error.Message = string(body) // downloads are refused in plain text
	}
	message := refusal.Error.Message
	if response.StatusCode != http.StatusNotFound || name == "" {
		return nil, s.explain(response.StatusCode, message)
	}
	if strings.HasPrefix(message, "No such object") {
		return nil, storage.ErrNotFound
	}
	// The 404 may be about the bucket, or be a proxy's. A listing tells.
	if _, err := remote.StatByListing(request.Context(), s, name); err != nil {
		return nil, err
	}
	return nil, errors.New("the reply has status 404, but the file is listed")
}

// explain takes the message of a refusal, which is empty if that does not have the API's form.
func (s *server) explain(status int, message string) error {
	err := fmt.Errorf("%.500s (status %d)", message, status)
	if message == "" {
		err = remote.ForeignReply(status, service)
	}
	switch {
	case status == http.StatusPreconditionFailed:
		return storage.ErrExists
	case status == http.StatusNotFound && message != "":
		return remote.Final(fmt.Errorf("the bucket %s does not exist at %s; check its name, or create it", s.bucket, s.endpoint))
	case status == http.StatusNotFound, remote.IsTransient(status),
		status == http.StatusBadRequest && strings.Contains(message, "match calculated"): // a digest: damaged in transit
		return err
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return remote.Final(fmt.Errorf("%w; check the credentials, and the rights to get, create, list and delete", err))
	}
	return remote.Final(err)
}
