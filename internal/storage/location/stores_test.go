package location_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	st "github.com/pgcinch/pgcinch/internal/storage/storagetest"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

func TestMain(m *testing.M) {
	stores.Isolate()
	os.Exit(m.Run())
}

// TestStores is one test so that each server starts once.
func TestStores(t *testing.T) {
	suites, faults := map[string]func(*testing.T){}, map[string]func(*testing.T){}
	var servers []*stores.Server
	for _, kind := range stores.Kinds() {
		server := stores.Start(t, kind)
		servers = append(servers, server)
		suites[string(kind)] = func(t *testing.T) {
			st.Run(t, func(t *testing.T) storage.Store { return server.Open(t, server.NewURL(t)) })
		}
		if kind == stores.Dir || kind == stores.SFTP {
			continue
		}
		suites[string(kind)+" missing bucket"] = func(t *testing.T) { testMissingBucket(t, server) }
		pages := newRig(t, server, 0)
		suites[string(kind)+" pages"] = func(t *testing.T) { testShortPages(t, pages) }
		addFaults(t, server, faults)
		if kind == stores.S3 { // whose signature covers the size of a page
			suites["s3 pages"] = func(t *testing.T) { testFullPages(t, pages) }
			suites["single writer"] = singleWriterTest(t, server)
		}
	}
	for _, server := range servers {
		server.Setenv(t)
	}
	t.Run("conform", func(t *testing.T) { st.Together(t, suites) })
	t.Run("faults", func(t *testing.T) { st.Together(t, faults) })
}

func testMissingBucket(t *testing.T, server *stores.Server) {
	missing := server.Open(t, string(server.Kind)+"://no-such-bucket/main")
	_, err := missing.Get(t.Context(), "a")
	st.WantFault(t, err, "does not exist")
	_, err = missing.Stat(t.Context(), "a")
	st.WantFault(t, err, "does not exist")
	_, err = st.Names(t, missing, "", "")
	st.WantFault(t, err, "does not exist")
}

// rig is an object store behind a proxy.
type rig struct {
	*s3test.Proxy
	patient, hasty storage.Store // the second soon gives up
}

func newRig(t *testing.T, server *stores.Server, timeout time.Duration) *rig {
	r := &rig{Proxy: s3test.NewProxy(server.Endpoint)}
	t.Cleanup(r.Close)
	s3test.Setenv(t, server.EnvThrough(r.URL)...)
	if server.Kind == stores.Azure { // a shared key's signature would cover what the proxy changes
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "BlobEndpoint="+r.URL+"/"+stores.AzureAccount+";SharedAccessSignature="+stores.AzureSAS("rwdlc"))
	}
	url := server.NewURL(t)
	open := func(retryFor time.Duration) storage.Store {
		options := location.Options{Timeout: timeout, RetryFor: retryFor}
		options.S3.Timeout, options.S3.RetryFor = timeout, retryFor
		s, err := location.Open(t.Context(), url, options)
		pgtest.Must(t, err)
		return s
	}
	r.patient, r.hasty = open(time.Minute), open(150*time.Millisecond)
	return r
}

func (r *rig) once(fault s3test.Fault) { r.Set(s3test.Nth(1, new(atomic.Int64), fault)) }

// rewrite passes a request on, and lets send write the body of the reply.
func rewrite(send func(w http.ResponseWriter, r *http.Request, body []byte)) s3test.Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, r)
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		send(w, r, reply.Body.Bytes())
	}
}

// inPieces sends a reply piece by piece.
func inPieces(size int, pause time.Duration) s3test.Fault {
	return rewrite(func(w http.ResponseWriter, r *http.Request, body []byte) {
		for rest := bytes.NewBuffer(body); rest.Len() > 0 && r.Context().Err() == nil; time.Sleep(pause) {
			_, _ = w.Write(rest.Next(size))
			_ = http.NewResponseController(w).Flush()
		}
	})
}

func addFaults(t *testing.T, server *stores.Server, tests map[string]func(*testing.T)) {
	add := func(name string, timeout time.Duration, test func(*testing.T, *rig)) {
		r := newRig(t, server, timeout)
		tests[string(server.Kind)+" "+name] = func(t *testing.T) { test(t, r) }
	}
	faults := s3test.Faults()
	faults["foreign 404"] = s3test.Status(http.StatusNotFound)
	for name, fault := range faults {
		timeout := map[string]time.Duration{"stall": 700 * time.Millisecond}[name]
		add(name, timeout, func(t *testing.T, r *rig) { testFault(t, r, fault, name != "cut reply") })
	}
	add("trickle", time.Second, testTrickle)
	add("slow link", 4*time.Second, testSlowLink)
	add("damaged download", 0, testDamagedDownload)
	add("damaged upload", 0, testDamagedUpload)
}

func testFault(t *testing.T, r *rig, fault s3test.Fault, hindersEmptyReplies bool) {
	ctx, content := t.Context(), st.Noise(100_000)
	put := func(name string) {
		if err := storage.Put(ctx, r.patient, name, content); err != nil && !errors.Is(err, storage.ErrExists) {
			t.Fatal(err)
		}
	}
	put("old")
	r.once(fault)
	st.WantContent(t, r.patient, "old", content)
	r.once(fault)
	if got, err := st.ReadAll(r.patient.GetRange(ctx, "old", 10, 50_000)); got != content[10:50_010] || err != nil {
		t.Errorf("read %d bytes of a range, %v", len(got), err)
	}
	r.once(fault)
	st.WantNames(t, r.patient, "", "", "old")
	r.once(fault)
	put("new")
	st.WantContent(t, r.patient, "new", content)
	r.once(fault)
	pgtest.Must(t, r.patient.Remove(ctx, "new", "newer"))
	st.WantNames(t, r.patient, "", "", "old")

	r.Set(fault)
	_, err := st.Names(t, r.hasty, "", "")
	st.WantErr(t, err, storage.ErrUnreachable)
	_, err = r.hasty.Stat(ctx, "absent")
	st.WantErr(t, err, storage.ErrUnreachable)
	_, err = st.ReadAll(r.hasty.Get(ctx, "old"))
	st.WantErr(t, err, storage.ErrUnreachable)
	st.WantErr(t, storage.Put(ctx, r.hasty, "again", content), storage.ErrUnreachable)
	if hindersEmptyReplies {
		st.WantErr(t, r.hasty.Remove(ctx, "old"), storage.ErrUnreachable)
	}
}

// testTrickle sends each byte well within the timeout.
func testTrickle(t *testing.T, r *rig) {
	pgtest.Must(t, storage.Put(t.Context(), r.patient, "a", st.Noise(100_000)))
	r.Set(inPieces(1, 200*time.Millisecond))
	_, err := st.ReadAll(r.hasty.Get(t.Context(), "a"))
	st.WantFault(t, err, "too slow")
	_, err = st.Names(t, r.hasty, "", "")
	st.WantFault(t, err, "too slow")
}

// testSlowLink takes longer than the timeout, with no time for retries.
func testSlowLink(t *testing.T, r *rig) {
	content := st.Noise(1 << 20)
	pgtest.Must(t, storage.Put(t.Context(), r.patient, "a", content))
	var requests atomic.Int64
	r.Set(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		requests.Add(1)
		var body bytes.Buffer
		for err := error(nil); err == nil; time.Sleep(80 * time.Millisecond) {
			_, err = io.CopyN(&body, request.Body, 16<<10)
		}
		request.Body = io.NopCloser(&body)
		inPieces(16<<10, 80*time.Millisecond)(w, request, server)
	})
	st.Together(t, map[string]func(*testing.T){
		"down": func(t *testing.T) { st.WantContent(t, r.hasty, "a", content) },
		"up":   func(t *testing.T) { pgtest.Must(t, storage.Put(t.Context(), r.hasty, "b", content)) },
	})
	if requests.Load() != 2 {
		t.Errorf("two transfers took %d requests", requests.Load())
	}
}

func testDamagedDownload(t *testing.T, r *rig) {
	content := st.Noise(100_000)
	pgtest.Must(t, storage.Put(t.Context(), r.patient, "a", content))
	flip := rewrite(func(w http.ResponseWriter, _ *http.Request, body []byte) {
		body[len(body)/2] ^= 1
		_, _ = w.Write(body)
	})
	r.once(flip)
	st.WantContent(t, r.patient, "a", content)
	r.Set(flip)
	_, err := st.ReadAll(r.patient.Get(t.Context(), "a"))
	st.WantFault(t, err, "damaged in the store")
}

func testDamagedUpload(t *testing.T, r *rig) {
	content := st.Noise(100_000)
	r.once(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		body, _ := io.ReadAll(request.Body)
		body[len(body)/2] ^= 1
		request.Body = io.NopCloser(bytes.NewReader(body))
		server.ServeHTTP(w, request)
	})
	pgtest.Must(t, storage.Put(t.Context(), r.patient, "a", content))
	st.WantContent(t, r.patient, "a", content)
}

// testShortPages has the proxy lower the size of a listing's pages, which saves storing thousands of objects.
func testShortPages(t *testing.T, r *rig) {
	st.Put(t, r.patient, "a", "b", "c", "d", "e", "f", "g", "h")
	var requests atomic.Int64
	r.Set(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		requests.Add(1)
		request.URL.RawQuery = strings.Replace(request.URL.RawQuery, "esults=1000", "esults=3", 1)
		server.ServeHTTP(w, request)
	})
	if st.WantNames(t, r.patient, "", "a", "b", "c", "d", "e", "f", "g", "h"); requests.Load() != 3 {
		t.Errorf("the listing had %d pages", requests.Load())
	}
}

// testFullPages lists and removes more objects than fit in one request.
func testFullPages(t *testing.T, r *rig) {
	var names []string
	var writers errgroup.Group
	writers.SetLimit(8)
	for i := range 1004 {
		name := fmt.Sprintf("%04d", i)
		names = append(names, name)
		writers.Go(func() error { return storage.Put(t.Context(), r.patient, name, "") })
	}
	pgtest.Must(t, writers.Wait())
	st.WantNames(t, r.patient, "", names[0], names[1:]...)
	var requests atomic.Int64
	r.Set(s3test.Nth(0, &requests, nil))
	if pgtest.Must(t, r.patient.Remove(t.Context(), names[1:]...)); requests.Load() != 2 {
		t.Errorf("removing %d objects took %d requests", len(names)-1, requests.Load())
	}
	st.WantNames(t, r.patient, "", "", names[0])
}

// singleWriterTest imitates the servers that have no conditional writes.
func singleWriterTest(t *testing.T, server *stores.Server) func(*testing.T) {
	r := newRig(t, server, 0)
	conditional := func(r *http.Request) bool { return r.Header.Get("If-None-Match") != "" }
	return func(t *testing.T) {
		r.Set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if conditional(r) {
				w.Header().Set("ETag", `"stored"`)
			} else {
				server.ServeHTTP(w, r)
			}
		})
		err := storage.CheckNeverReplaces(t.Context(), r.patient)
		st.WantErr(t, err, storage.ErrMayReplace)
		st.WantFault(t, err, "Google Cloud Storage's S3 interface")

		r.Set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if conditional(r) || strings.HasPrefix(r.URL.RawQuery, "delete") {
				_, _ = io.Copy(io.Discard, r.Body)
				http.Error(w, "<Error><Code>NotImplemented</Code></Error>", http.StatusNotImplemented)
			} else {
				server.ServeHTTP(w, r)
			}
		})
		err = storage.CheckNeverReplaces(t.Context(), r.patient)
		st.WantErr(t, err, storage.ErrMayReplace)
		st.WantFault(t, err, "Backblaze B2")

		options := server.Options
		options.SingleWriter, options.S3.Endpoint = true, r.URL
		st.Run(t, func(t *testing.T) storage.Store {
			s, err := location.Open(t.Context(), server.NewURL(t), options)
			pgtest.Must(t, err)
			return s
		})
	}
}
