// Package gcs keeps a store in a bucket of Google Cloud Storage. It calls the JSON API itself:
// it needs four calls, and Google's client library would bring gRPC into every start of the program.
package gcs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/remote"
)

const service = "Google Cloud Storage"

// Options say how to reach Google Cloud Storage.
type Options struct {
	Endpoint string // empty for STORAGE_EMULATOR_HOST, or else Google's public one
}

// server implements remote.Server.
type server struct {
	http                     *http.Client
	tokens                   oauth2.TokenSource // nil for an emulator
	endpoint, bucket, prefix string
}

// Open returns the store under a prefix of a bucket. The prefix is empty or ends in a slash.
func Open(ctx context.Context, bucket, prefix string, options Options, common remote.Options) (_ storage.Store, err error) {
	address, emulator := cmp.Or(options.Endpoint, "https://storage.googleapis.com"), os.Getenv("STORAGE_EMULATOR_HOST")
	emulated := options.Endpoint == "" && emulator != ""
	if emulated {
		if address = emulator; !strings.Contains(address, "://") {
			address = "http://" + address
		}
	}
	endpoint, ok := remote.ParseEndpoint(address)
	if !ok || endpoint.Path != "" {
		return nil, errors.New("the endpoint of Google Cloud Storage must have the form https://host[:port] or http://host[:port]")
	}
	s := &server{http: remote.NewHTTPClient(common.Timeout, nil), endpoint: endpoint.String(), bucket: bucket, prefix: prefix}
	if !emulated {
		if err := remote.CheckFitForTokens(endpoint); err != nil {
			return nil, err
		}
		if s.tokens, err = findCredentials(ctx, cmp.Or(common.Timeout, remote.DefaultTimeout)); err != nil {
			return nil, err
		}
	}
	return remote.New(s, remote.Config{Options: common, URL: "gs://" + bucket + "/" + prefix, Endpoint: s.endpoint}), nil
}

func (s *server) Close() error {
	s.http.CloseIdleConnections()
	return nil
}

func (s *server) objectsPath() string { return "/storage/v1/b/" + url.PathEscape(s.bucket) + "/o" }

func (s *server) objectURL(name string) string {
	return s.endpoint + s.objectsPath() + "/" + url.PathEscape(s.prefix+name)
}

// object is the API's description of an object.
type object struct {
	Name    string    `json:"name"`
	CRC32C  string    `json:"crc32c"`
	MD5     string    `json:"md5Hash"`
	Size    int64     `json:"size,string,omitempty"`
	Created time.Time `json:"timeCreated,omitzero"`
}

func (s *server) Get(ctx context.Context, name string, offset, end int64) (remote.Reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.objectURL(name)+"?alt=media", nil)
	if err != nil {
		return remote.Reply{}, remote.Final(err)
	}
	if part := remote.Range(offset, end); part != "" {
		request.Header.Set("Range", part)
	}
	response, err := s.send(request, name)
	if err != nil {
		return remote.Reply{}, err
	}
	var crc string
	for hash := range strings.SplitSeq(strings.Join(response.Header.Values("X-Goog-Hash"), ","), ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(hash), "crc32c="); ok {
			crc = value
		}
	}
	return remote.NewReply(response, service, response.Header.Get("X-Goog-Generation"), crc)
}

func (s *server) List(ctx context.Context, q remote.Query) (page remote.Page, err error) {
	query := url.Values{"prefix": {s.prefix + q.Prefix}, "delimiter": {"/"}, "maxResults": {strconv.Itoa(q.Limit)}, "prettyPrint": {"false"}}
	if q.After != "" {
		query.Set("startOffset", s.prefix+q.After)
	}
	if q.Token != "" {
		query.Set("pageToken", q.Token)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.endpoint+s.objectsPath()+"?"+query.Encode(), nil)
	if err != nil {
		return page, remote.Final(err)
	}
	var listing struct {
		Kind, NextPageToken string
		Prefixes            []string
		Items               []object
	}
	body, err := s.exchange(request)
	if err != nil {
		return page, err
	}
	if json.Unmarshal(body, &listing) != nil || listing.Kind != "storage#objects" {
		return page, remote.ForeignReply(http.StatusOK, service)
	}
	page.Next = listing.NextPageToken
	for _, item := range listing.Items {
		page.Entries = append(page.Entries, remote.Entry{Name: strings.TrimPrefix(item.Name, s.prefix), Info: storage.Info{Size: item.Size, Stored: item.Created}})
	}
	for _, folder := range listing.Prefixes {
		page.Entries = append(page.Entries, remote.Entry{Name: strings.TrimPrefix(folder, s.prefix)})
	}
	return page, nil
}

func (s *server) Put(ctx context.Context, name string, content remote.Content, mode remote.PutMode) error {
	// A multipart upload is one request: the description, whose digests the server checks, and the content.
	description, err := json.Marshal(object{Name: s.prefix + name, CRC32C: content.CRC32C, MD5: content.MD5})
	if err != nil {
		return remote.Final(err)
	}
	boundary := rand.Text()
	head := fmt.Appendf(nil, "--%[1]s\r\nContent-Type: application/json\r\n\r\n%[2]s\r\n--%[1]s\r\nContent-Type: application/octet-stream\r\n\r\n", boundary, description)
	tail := "\r\n--" + boundary + "--\r\n"
	address := s.endpoint + "/upload" + s.objectsPath() + "?uploadType=multipart"
	if mode == remote.IfAbsent {
		address += "&ifGenerationMatch=0"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, io.MultiReader(bytes.NewReader(head), content.Reader(), strings.NewReader(tail)))
	if err != nil {
		return remote.Final(err)
	}
	request.ContentLength = int64(len(head)+len(tail)) + content.Size
	request.Header.Set("Content-Type", "multipart/related; boundary="+boundary)
	body, err := s.exchange(request)
	if err != nil {
		return err
	}
	var stored object
	if json.Unmarshal(body, &stored) != nil || stored.Name != s.prefix+name {
		return remote.ForeignReply(http.StatusOK, service)
	}
	if stored.CRC32C != content.CRC32C {
		return remote.Final(errors.New("the server has stored other content than was sent; remove the file"))
	}
	return nil
}

func (s *server) Remove(ctx context.Context, names []string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, s.objectURL(names[0]), nil)
	if err != nil {
		return 0, remote.Final(err)
	}
	response, err := s.send(request, names[0])
	if err != nil {
		return 0, err
	}
	body, err := remote.ReadBody(response)
	if err == nil && len(body) > 0 && !json.Valid(body) {
		err = remote.ForeignReply(response.StatusCode, service)
	}
	return 1, err
}
