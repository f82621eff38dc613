// Package azure keeps a store in a container of Azure Blob Storage. It calls the REST API itself:
// it needs four calls, and Microsoft's client library would bring Apache Arrow into the program.
package azure

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

const (
	service    = "Azure Blob Storage"
	apiVersion = "2021-12-02"
	// checksumHeader is the metadata that holds a blob's CRC-32C.
	checksumHeader = "X-Ms-Meta-Pgcinchcrc32c"
)

// server implements remote.Server.
type server struct {
	account
	http              *http.Client
	container, prefix string
}

// Open returns the store under a prefix of a container, in the account that the AZURE_STORAGE
// variables name. The prefix is empty or ends in a slash.
func Open(container, prefix string, common remote.Options) (storage.Store, error) {
	account, err := findAccount(cmp.Or(common.Timeout, remote.DefaultTimeout))
	if err != nil {
		return nil, err
	}
	s := &server{account: account, http: remote.NewHTTPClient(common.Timeout, nil), container: container, prefix: prefix}
	return remote.New(s, remote.Config{Options: common, URL: "azure://" + container + "/" + prefix, Endpoint: s.endpoint.String()}), nil
}

func (s *server) Close() error {
	s.http.CloseIdleConnections()
	return nil
}

// newRequest prepares a request about a blob, or about the container if the name is empty.
func (s *server) newRequest(ctx context.Context, method, name string) *http.Request {
	address := *s.endpoint
	if address.Path += "/" + s.container; name != "" {
		address.Path += "/" + s.prefix + name
	}
	address.RawPath = strings.ReplaceAll(address.EscapedPath(), "+", "%2B")
	header := http.Header{"X-Ms-Version": {apiVersion}, "X-Ms-Date": {time.Now().UTC().Format(http.TimeFormat)}}
	return (&http.Request{Method: method, URL: &address, Header: header}).WithContext(ctx)
}

func (s *server) Get(ctx context.Context, name string, offset, end int64) (remote.Reply, error) {
	request := s.newRequest(ctx, http.MethodGet, name)
	if part := remote.Range(offset, end); part != "" {
		request.Header.Set("X-Ms-Range", part)
	}
	response, err := s.send(request)
	if err != nil {
		return remote.Reply{}, err
	}
	return remote.NewReply(response, service, response.Header.Get("ETag"), response.Header.Get(checksumHeader))
}

// List cannot start after a name, so it lists the whole prefix.
func (s *server) List(ctx context.Context, q remote.Query) (page remote.Page, err error) {
	query := url.Values{"restype": {"container"}, "comp": {"list"}, "delimiter": {"/"}, "maxresults": {strconv.Itoa(q.Limit)}}
	for name, value := range map[string]string{"prefix": s.prefix + q.Prefix, "marker": q.Token} {
		if value != "" {
			query.Set(name, value)
		}
	}
	request := s.newRequest(ctx, http.MethodGet, "")
	request.URL.RawQuery = encodeQuery(query)
	body, err := s.exchange(request)
	if err != nil {
		return page, err
	}
	var listing struct {
		XMLName    xml.Name `xml:"EnumerationResults"`
		NextMarker string
		Folders    []string `xml:"Blobs>BlobPrefix>Name"`
		Blobs      []struct {
			Name     string
			Size     int64  `xml:"Properties>Content-Length"`
			Modified string `xml:"Properties>Last-Modified"`
		} `xml:"Blobs>Blob"`
	}
	if err := xml.Unmarshal(body, &listing); err != nil {
		return page, fmt.Errorf("the reply is not a listing: %w", err)
	}
	page.Next = listing.NextMarker
	for _, blob := range listing.Blobs {
		stored, err := http.ParseTime(blob.Modified)
		if err != nil {
			return page, fmt.Errorf("the reply is not a listing: %w", err)
		}
		page.Entries = append(page.Entries, remote.Entry{Name: strings.TrimPrefix(blob.Name, s.prefix), Info: storage.Info{Size: blob.Size, Stored: stored}})
	}
	for _, folder := range listing.Folders {
		page.Entries = append(page.Entries, remote.Entry{Name: strings.TrimPrefix(folder, s.prefix)})
	}
	return page, nil
}

func (s *server) Put(ctx context.Context, name string, content remote.Content, mode remote.PutMode) error {
	request := s.newRequest(ctx, http.MethodPut, name)
	if request.ContentLength = content.Size; content.Size > 0 {
		request.Body = io.NopCloser(content.Reader())
	}
	request.Header.Set("X-Ms-Blob-Type", "BlockBlob")
	request.Header.Set("Content-Type", "application/octet-stream")
	request.Header.Set("Content-MD5", content.MD5)
	request.Header.Set(checksumHeader, content.CRC32C)
	if mode == remote.IfAbsent {
		request.Header.Set("If-None-Match", "*")
	}
	_, err := s.exchange(request)
	return err
}

func (s *server) Remove(ctx context.Context, names []string) (int, error) {
	_, err := s.exchange(s.newRequest(ctx, http.MethodDelete, names[0]))
	return 1, err
}
