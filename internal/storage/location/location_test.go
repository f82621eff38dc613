package location_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

func TestLocations(t *testing.T) {
	const nowhere, refused = "http://127.0.0.1:1", "refused"
	s3test.UseEndpoint(t, nowhere)
	s3test.Setenv(t, "STORAGE_EMULATOR_HOST="+nowhere, "AZURE_STORAGE_CONNECTION_STRING=SharedAccessSignature=sv=1&sig=1;BlobEndpoint="+nowhere)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	pgtest.Must(t, err)
	pgtest.Must(t, os.MkdirAll(dir+"/my wal/odd%20:/name", 0o700))
	t.Chdir(dir)
	for url, want := range map[string]string{
		dir: dir, "my wal": dir + "/my wal", "my wal/odd%20://name": dir + "/my wal/odd%20:/name",
		"file://" + dir: dir, "file://localhost" + dir + "/my%20wal": dir + "/my wal",
		"": refused, "missing": refused, "file://": refused, "file://wal/main": refused, "file://" + dir + "#1": refused, "file:///%zz": refused, "ftp://wal": refused,

		"s3://wal": "s3://wal", "s3://wal/": "s3://wal", "S3://wal/a//b c%20/": "s3://wal/a/b c%20", "gs://wal/a/": "gs://wal/a", "azure://wal/a": "azure://wal/a",
		"s3://": refused, "s3://key:secret@wal/main": refused, "gs://wal/../main": refused, "azure://wal/main?sig=secret": refused,

		"sftp://pg@127.0.0.1/my%20wal/": "sftp://pg@127.0.0.1/my wal", "sftp://pg@[::1]:1/~/wal": "sftp://pg@[::1]:1/~/wal",
		"sftp://pg:secret@127.0.0.1/wal": refused, "sftp://pg:secret%@127.0.0.1/wal": refused, "sftp://127.0.0.1": refused, "sftp://127.0.0.1:wal": refused, "sftp:///wal": refused,
	} {
		got := refused
		s, err := location.Open(t.Context(), url, location.Options{})
		if err == nil {
			got = s.Path("")
		}
		if got != want || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %q, %v; want %q", url, got, err, want)
		}
	}
}
