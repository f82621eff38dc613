package scratch

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
)

// RestoreOnly is Restore with the files that are not wanted left sparse. It may be called again at any later step, to start afresh.
func (s *Server) RestoreOnly(ctx context.Context, wanted func(path string) bool) error {
	if s.postmaster != nil {
		s.postmaster.abort()
	}
	for _, name := range []string{dataFolder, tablespacesFolder, editedFolder} {
		if err := os.RemoveAll(s.folder.path(name)); err != nil {
			return err
		}
	}
	var size int64
	s.sparse = false
	for _, f := range s.Plan.Files() {
		if wanted(f.Path) {
			size += f.Size
		} else {
			s.sparse = true
		}
	}
	if err := s.checkRoom(size); err != nil {
		return err
	}
	if err := s.Plan.RunOnly(ctx, wanted); err != nil {
		return err
	}
	return s.prepareRecovery(ctx)
}

// sparseSettings let replay pass over a change to a page that is not there. Most changes bring an image of
// their page, but not those that mark it all-visible, nor any with full_page_writes off.
func sparseSettings() map[string]string {
	return map[string]string{
		"ignore_invalid_pages": "on",
		// Hardly any WAL is written, and nothing times this recovery.
		"wal_init_zero": "off",
		// For SkippedFiles.
		"log_min_messages": "warning", "log_error_verbosity": "terse", "log_line_prefix": "", "lc_messages": "C",
		// Vacuum against wraparound runs even with autovacuum off.
		"autovacuum_freeze_max_age": "2000000000", "autovacuum_multixact_freeze_max_age": "2000000000",
	}
}

// SkippedFiles returns the paths of the relations in which replay has passed over a change. It is for between Recover and Open.
func (s *Server) SkippedFiles() (map[string]bool, error) {
	log, err := os.Open(s.folder.path(logFile))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	paths, lines := map[string]bool{}, bufio.NewReader(log)
	for {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return paths, nil
		} else if err != nil {
			return nil, err
		}
		// As in "WARNING:  page 7 of relation base/5/16384 is uninitialized".
		if _, rest, ok := strings.Cut(line, " of relation "); ok && strings.Contains(line, "WARNING:  page ") {
			path, _, _ := strings.Cut(rest, " ")
			paths[path] = true
		}
	}
}
