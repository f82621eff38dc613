package azure

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

// exchange returns the body of a successful response.
func (s *server) exchange(request *http.Request) ([]byte, error) {
	response, err := s.send(request)
	if err != nil {
		return nil, err
	}
	return remote.ReadBody(response)
}

// send returns a successful response that comes from Azure.
func (s *server) send(request *http.Request) (*http.Response, error) {
	if err := s.authorize(request); err != nil {
		return nil, err
	}
	response, err := s.http.Do(request)
	if err != nil {
		return nil, remote.ExplainNoReply(err, "SSL_CERT_FILE")
	}
	if response.StatusCode < 300 && response.Header.Get("X-Ms-Request-Id") != "" {
		return response, nil
	}
	body, err := remote.ReadBody(response)
	if err != nil {
		return nil, err
	}
	var refusal struct{ Code, Message string }
	_ = xml.Unmarshal(body, &refusal) // a proxy's reply leaves it empty
	message, _, _ := strings.Cut(refusal.Message, "\n")
	return nil, s.explain(request, response.StatusCode, cmp.Or(response.Header.Get("X-Ms-Error-Code"), refusal.Code), message)
}

func (s *server) explain(request *http.Request, status int, code, message string) error {
	err := fmt.Errorf("%s (%s)", message, code)
	creating := request.Header.Get("If-None-Match") != ""
	switch code {
	case "":
		if err = remote.ForeignReply(status, service); status < 300 || status == http.StatusNotFound {
			return err
		}
	case "BlobNotFound":
		return storage.ErrNotFound
	case "ContainerNotFound":
		return remote.Final(fmt.Errorf("the container %s does not exist at %s; check its name and the account, or create it", s.container, s.endpoint))
	case "BlobAlreadyExists", "ConditionNotMet", "BlobImmutableDueToPolicy", "BlobImmutableDueToLegalHold", "UnauthorizedBlobOverwrite":
		if creating {
			return storage.ErrExists
		}
	case "BlobArchived", "BlobBeingRehydrated":
		if creating {
			return storage.ErrExists
		}
		return fmt.Errorf("%w; rehydrate it first", storage.ErrCold)
	case "Md5Mismatch", "Crc64Mismatch": // damaged in transit
		return err
	}
	switch {
	case remote.IsTransient(status), status == http.StatusBadRequest && strings.Contains(message, "MD5"): // as Azurite puts it
		return err
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		err = fmt.Errorf("%w; check the credentials, the clock, and the rights to read, write, list and delete", err)
	}
	return remote.Final(err)
}
