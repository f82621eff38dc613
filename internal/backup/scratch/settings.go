package scratch

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// port only names the socket.
const port = "5432"

// configure replaces the backup's configuration. What we do not set has PostgreSQL's default, which reaches nothing outside.
func (s *Server) configure(needs restore.Needs) error {
	settings := s.defaults(needs)
	maps.Copy(settings, s.config.Settings)
	if s.sparse {
		maps.Copy(settings, sparseSettings())
	}
	maps.Copy(settings, s.confinement())
	maps.Copy(settings, s.recovery(needs))
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintln(&text, name, "=", shellcmd.QuoteSetting(settings[name]))
	}
	write := func(name, content string) error {
		return os.WriteFile(s.folder.path(dataFolder, name), []byte(content), 0o600)
	}
	return cmp.Or(write("postgresql.conf", text.String()), write("postgresql.auto.conf", ""), write("pg_ident.conf", ""),
		write("pg_hba.conf", "local all all trust\n")) // only we can enter the socket's folder
}

// defaults are what the recovery needs of the backup's configuration, and what suits a server that is thrown away.
func (s *Server) defaults(needs restore.Needs) map[string]string {
	settings := map[string]string{"fsync": "off", "autovacuum": "off", "lc_messages": "C", "log_line_prefix": "", "log_checkpoints": "off"}
	// Prepared transactions need their slots, and room for their locks.
	for i, name := range xlog.LimitNames() {
		settings[name] = fmt.Sprint(needs.Limits[i])
	}
	settings["max_connections"] = fmt.Sprint(max(needs.Limits[0], 100))
	// pg_dump locks every table of a database, and each connection brings room for this many locks.
	settings["max_locks_per_transaction"] = fmt.Sprint(max(int64(needs.Limits[4]), 64+s.Plan.Backup.Files/50))
	// Replay tracks each replication origin. No record says how many there may be, and room for them costs little.
	origins := "max_replication_slots"
	if s.Plan.Backup.Major >= 18 {
		origins = "max_active_replication_origins"
	}
	inherited, _ := strconv.Atoi(needs.Settings[origins])
	settings[origins] = fmt.Sprint(max(inherited, 1000))

	const preload = "shared_preload_libraries"
	if _, chosen := s.config.Settings[preload]; needs.Extension && !chosen {
		settings[preload] = needs.Settings[preload]
		s.log.Info("the WAL has records of an extension, so the backup's libraries are loaded, without their workers", "libraries", settings[preload])
	}
	// Minor versions before August 2022 lack this setting, so it is made only where it is needed.
	tablespaces, _ := os.ReadDir(s.folder.path(dataFolder, "pg_tblspc"))
	if len(needs.Tablespaces) > 0 || slices.ContainsFunc(tablespaces, fs.DirEntry.IsDir) {
		settings["allow_in_place_tablespaces"] = "on"
	}
	return settings
}

func (s *Server) confinement() map[string]string {
	settings := map[string]string{
		"listen_addresses": "", "port": port, "unix_socket_directories": `"` + s.folder.dir + `"`, "unix_socket_permissions": "0700",
		"data_directory": s.folder.path(dataFolder), "external_pid_file": s.folder.path("external.pid"),
		"logging_collector": "off", "log_destination": "stderr", "dynamic_shared_memory_type": "mmap",
		"archive_mode": "off", "archive_cleanup_command": "", "recovery_end_command": "", "ssl": "off",
		"max_wal_senders": "0", "synchronous_standby_names": "", "max_logical_replication_workers": "0",
		// Only a hot standby must allow as many workers as the original. With none, no library can run a job.
		"hot_standby": "off", "max_worker_processes": "0",
		"restart_after_crash": "off",
	}
	if s.Plan.Backup.Major >= 17 {
		settings["event_triggers"] = "off" // from this version on, they can fire at login
	}
	return settings
}

// recovery names the last record that was read, whatever the target. So the server cannot go on
// into WAL that has been archived since, and fails if it does not get that far.
func (s *Server) recovery(needs restore.Needs) map[string]string {
	fetch := slices.Concat(s.config.Restore.Fetch, []string{"--cache-dir", s.folder.path("cache")})
	settings := map[string]string{
		"restore_command":          serveEdited + shellcmd.RestoreCommand(fetch[0], fetch[1:]...),
		"recovery_target_timeline": fmt.Sprint(s.Plan.Timeline), "recovery_target_action": "promote", "recovery_target_inclusive": "on",
	}
	if needs.End < s.Plan.Backup.End {
		settings["recovery_target"] = "immediate"
	} else {
		settings["recovery_target_lsn"] = needs.Last.String()
	}
	return settings
}
