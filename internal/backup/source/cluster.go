package source

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

const oldestMajor = 13

// Cluster describes a server.
type Cluster struct {
	SystemID    uint64
	Major       int
	SegmentSize int64 // of WAL
	BlockSize   int
	// SegmentBlocks is how many blocks each file of a relation holds.
	SegmentBlocks      int
	Checksums, Standby bool
	Timeline           uint32
	// Position is where the server's WAL ends.
	Position walfile.LSN
	DirMode  fs.FileMode
	// While archiving is off, the server does not tell ArchiveCommand. Before 15 it has no ArchiveLibrary.
	ArchiveMode, ArchiveCommand, ArchiveLibrary Setting
}

// Setting is a setting that the server may not have told.
type Setting struct {
	Value string
	Known bool
}

// sessionSettings keep a role's or a server's own settings from ending a backup, or altering what it reads.
func sessionSettings() map[string]string {
	return map[string]string{
		"statement_timeout": "0", "lock_timeout": "0", "wal_sender_timeout": "0", "default_transaction_read_only": "off",
		"client_encoding": "SQL_ASCII", "search_path": "pg_catalog", "bytea_output": "hex", "client_min_messages": "warning",
	}
}

// connect also reads the settings that stay the same while the server runs.
func (s *Source) connect(ctx context.Context, sql bool, onNotice func(*pgconn.Notice)) (err error) {
	options := replication.Options{SQL: sql, Settings: sessionSettings(), OnNotice: onNotice}
	if s.conn, err = replication.Connect(ctx, s.options.Server, options); err != nil {
		return err
	}
	if s.Cluster.Major = s.conn.Major(); s.Cluster.Major < oldestMajor {
		return fmt.Errorf("the server is PostgreSQL %d, and backups need %d or later", s.Cluster.Major, oldestMajor)
	}
	// An older server refuses these names, and a replication connection has no SET.
	again := false
	for name, since := range map[string]int{"idle_session_timeout": 14, "transaction_timeout": 17} {
		if s.Cluster.Major >= since {
			value, _ := s.conn.Show(ctx, name) // the timeout may have struck already
			options.Settings[name], again = "0", again || value != "0"
		}
	}
	if again {
		s.conn.Close()
		if s.conn, err = s.conn.Another(ctx, options); err != nil {
			return err
		}
	}
	return cmp.Or(s.readLayout(ctx), s.readOptionalSettings(ctx))
}

func (s *Source) readLayout(ctx context.Context) error {
	walSegment, walErr := s.conn.ShowSize(ctx, "wal_segment_size")
	block, blockErr := s.conn.ShowSize(ctx, "block_size")
	segment, segmentErr := s.conn.ShowSize(ctx, "segment_size")
	checksums, checksumsErr := s.conn.Show(ctx, "data_checksums")
	modeText, err := s.conn.Show(ctx, "data_directory_mode")
	if err := cmp.Or(walErr, blockErr, segmentErr, checksumsErr, err); err != nil {
		return err
	}
	mode, err := strconv.ParseUint(modeText, 8, 9)
	if err != nil || !xlog.IsSegmentSize(walSegment) || block < 1<<10 || block > 32<<10 || block&(block-1) != 0 || segment < block {
		return fmt.Errorf("the server has blocks of %d bytes, segments of %d and %d, and the mode %q, which no PostgreSQL server does", block, segment, walSegment, modeText)
	}
	c := &s.Cluster
	c.SegmentSize, c.BlockSize, c.SegmentBlocks, c.Checksums, c.DirMode = walSegment, int(block), int(segment/block), checksums == "on", fs.FileMode(mode)
	return nil
}

// readOptionalSettings stops at the first that the role may not see, to spare the server's log.
func (s *Source) readOptionalSettings(ctx context.Context) (err error) {
	show := func(name string) (setting Setting) {
		if err == nil {
			setting.Value, err = s.conn.Show(ctx, name)
			setting.Known = err == nil
		}
		return setting
	}
	c := &s.Cluster
	if c.ArchiveMode = show("archive_mode"); c.ArchiveMode.Value != "off" {
		c.ArchiveCommand = show("archive_command")
	}
	if c.Major >= 15 {
		c.ArchiveLibrary = show("archive_library")
	}
	s.config.told = configPaths{dataDir: show("data_directory").Value, main: show("config_file").Value, hba: show("hba_file").Value, ident: show("ident_file").Value}
	if replication.HasCode(err, replication.InsufficientPrivilege) {
		return nil
	}
	return err
}

func (s *Source) logNotice(notice *pgconn.Notice) {
	s.options.Log.Warn("the server warns", "message", notice.Message)
}
