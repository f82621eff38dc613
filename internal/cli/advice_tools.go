package cli

import (
	"github.com/pgcinch/pgcinch/internal/gpfdist"
	"github.com/pgcinch/pgcinch/internal/gpfdist/files"
	"github.com/pgcinch/pgcinch/internal/link"
	"github.com/pgcinch/pgcinch/internal/wal/transcode"
)

// toolAdvice is for compress, decompress, link and gpfdist. The errors that link and
// gpfdist send to their clients never pass through here, and name their flags themselves.
func toolAdvice() []advice {
	return []advice{
		{transcode.ErrOutputExists, "use -f to replace it"},
		{transcode.ErrBlockDevice, "use -f to overwrite it"},
		{transcode.ErrNoSuffix, "name the output with -o, or use -c"},
		{transcode.ErrOutputNotFile, "--rm needs an output that is a file"},

		{link.ErrListen, "give another address with --listen"},
		{link.ErrRootCertificates, `name their file, or "system", with --upstream-sslrootcert`},
		{link.ErrSystemRoots, "use them with --upstream-sslmode verify-full"},

		{files.ErrCannotServe, "give -d another folder"},
		{gpfdist.ErrListen, "choose another port with -p, a range with -P, or another address with -b"},
		{gpfdist.ErrCertificatesInRoot, "give --ssl another folder"},
		{gpfdist.ErrClientAuthority, "put their authority's certificate there, or use --ssl_verify_peer off"},
	}
}
