package restore

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/datadir"
	"github.com/pgcinch/pgcinch/internal/pg/pgconf"
	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// This file writes what tells the server how to recover.

// environmentFile has the variables that restore_command needs, such as a cloud's keys.
// Every backup tool leaves out names that begin like this one, so no backup will hold them.
const environmentFile = "pgsql_tmp_pgcinch.env"

// madeFiles returns the files that are not as the backup has them, by their paths.
func (p *Plan) madeFiles(c *configFiles) (map[string][]byte, error) {
	control, err := datadir.ParseControl([]byte(p.backup.Root.Control))
	if err != nil {
		return nil, err
	}
	made, settings := p.editConfig(c)
	made["backup_label"] = []byte(p.backup.Root.Label)
	if p.Mode == Standby {
		made["standby.signal"] = nil
	} else {
		made["recovery.signal"] = nil
	}
	if len(p.config.Environment) > 0 {
		made[environmentFile] = []byte(shellcmd.Exports(p.config.Environment))
		p.log.Info("the store's variables are kept for restore_command, until the recovery ends", "file", filepath.Join(p.Dir, environmentFile))
	}
	// The rest of the backup's own segment is zeros, which must never be archived under its name.
	if own := p.backupAncestry().SegmentAt(p.Backup.OwnWAL, p.Backup.SegmentSize).Text; p.Backup.OwnWAL != 0 && !p.keptWAL["pg_wal/"+own] {
		made["pg_wal/archive_status/"+own+".done"] = nil
	}
	p.inherited = settings
	block := settingBlock{inherited: settings}
	p.setRecovery(&block)
	p.setMode(&block)
	p.setLimits(&block, higher(control.Limits, p.replay.limits))
	if p.hasTablespaceInPlace() { // or the recovery panics
		block.set("allow_in_place_tablespaces", "on")
	}
	made[autoConfig] = block.appendTo(made[autoConfig])
	return made, nil
}

func (p *Plan) hasTablespaceInPlace() bool {
	return p.replay.inPlace || slices.ContainsFunc(p.files, func(f *manifest.File) bool {
		oid, ok := strings.CutPrefix(f.Path, "pg_tblspc/")
		return ok && f.Kind == manifest.Folder && strings.Trim(oid, "0123456789") == "" && p.Tablespaces[oid] == ""
	})
}

// settingBlock is what a restore adds to postgresql.auto.conf, which overrides all other files.
type settingBlock struct {
	inherited map[string]string
	names     []string
	lines     []string
}

func (b *settingBlock) set(name, value string) {
	// The server takes an empty target that follows another for a second one. So a name's last line must be its only one.
	if i := slices.Index(b.names, name); i >= 0 {
		b.names, b.lines = slices.Delete(b.names, i, i+1), slices.Delete(b.lines, i, i+1)
	}
	b.names, b.lines = append(b.names, name), append(b.lines, name+" = "+shellcmd.QuoteSetting(value)+"\n")
}

// clear undoes a setting of the original's, if it has one.
func (b *settingBlock) clear(name, value string) {
	if old, ok := b.inherited[name]; ok && old != value {
		b.set(name, value)
	}
}

const blockTitle = "# Set by pgcinch restore.\n"

// appendTo drops a file's earlier lines for the block's settings.
func (b *settingBlock) appendTo(file []byte) (text []byte) {
	for line := range strings.Lines(string(file)) {
		if name, _, _ := pgconf.ParseLine(line); line != blockTitle && !slices.Contains(b.names, name) {
			text = append(text, strings.TrimSuffix(line, "\n")+"\n"...)
		}
	}
	return append(text, blockTitle+strings.Join(b.lines, "")...)
}

func (p *Plan) setRecovery(b *settingBlock) {
	for _, name := range []string{
		"recovery_target", "recovery_target_time", "recovery_target_lsn", "recovery_target_name", "recovery_target_xid",
		"archive_cleanup_command", "recovery_end_command", "primary_slot_name",
	} {
		b.clear(name, "")
	}
	b.clear("recovery_min_apply_delay", "0")
	b.clear("recovery_target_inclusive", "on")
	if p.Backup.Major < 16 {
		b.clear("promote_trigger_file", "")
	}
	if len(p.config.Environment) > 0 {
		b.set("restore_command", shellcmd.RestoreCommandAfter(environmentFile, p.config.Fetch[0], p.config.Fetch[1:]...))
		b.set("recovery_end_command", "rm -f "+environmentFile)
	} else {
		b.set("restore_command", shellcmd.RestoreCommand(p.config.Fetch[0], p.config.Fetch[1:]...))
	}
	// A standby is to follow later promotions, unless the latest timeline is not the right one even now.
	// So are the standbys that will inherit this file from a new primary.
	follows := p.Mode == Standby || p.Mode == Takeover && !p.Target.isSet()
	if b.set("recovery_target_timeline", fmt.Sprint(p.Timeline)); follows && p.onLatest && p.config.Timeline == 0 {
		b.set("recovery_target_timeline", "latest")
	}
	switch t := p.Target; {
	case p.BackupOnly:
		b.set("recovery_target", "immediate")
	case !t.isSet():
		return
	case p.replay.byLSN:
		b.set("recovery_target_lsn", p.replay.stop.String())
	case !t.Time.IsZero():
		b.set("recovery_target_time", FormatTime(t.Time))
	case t.LSN != 0:
		b.set("recovery_target_lsn", t.LSN.String())
	case t.Name != "":
		b.set("recovery_target_name", t.Name)
	default:
		b.set("recovery_target_xid", fmt.Sprint(t.BeforeXid))
		b.set("recovery_target_inclusive", "off")
	}
	if b.set("recovery_target_action", "promote"); p.config.Pause || p.Mode == Standby {
		b.set("recovery_target_action", "pause")
		b.clear("hot_standby", "on") // without which it would shut down
	}
}

func (p *Plan) setMode(b *settingBlock) {
	if p.Mode != Trial && b.inherited["max_logical_replication_workers"] == "0" {
		p.warn("the backup's configuration has max_logical_replication_workers = 0, as a trial's has; raise it, or subscriptions stand still")
	}
	switch p.Mode {
	case Trial:
		b.set("archive_mode", "off")
		b.clear("primary_conninfo", "")
		// It would wait for ever for a standby, and would take the changes that are meant for the original's subscriptions.
		b.clear("synchronous_standby_names", "")
		b.set("max_logical_replication_workers", "0")
	case Takeover:
		b.clear("primary_conninfo", "")
		if names := b.inherited["synchronous_standby_names"]; names != "" {
			p.warn("commits will wait until the synchronous standby %s is connected to the restored server", names)
		}
		if p.Target.isSet() || !p.onLatest || p.config.Timeline != 0 {
			p.warn("after the recovery, remove the recovery_target lines from %s; a standby that inherits them would obey them", autoConfig)
		}
		if b.inherited["archive_mode"] == "off" {
			p.warn("the backup's configuration has archive_mode = off; turn it on, or the new timeline is not archived")
		}
	case Standby:
		if p.config.PrimaryConnInfo != "" {
			b.set("primary_conninfo", p.config.PrimaryConnInfo)
		}
	}
}

// setLimits raises what the original had from its command line, or has raised since the backup.
func (p *Plan) setLimits(b *settingBlock, needed xlog.Limits) {
	defaults := xlog.Limits{100, 8, 10, 0, 64}
	for i, name := range xlog.LimitNames() {
		have, err := strconv.Atoi(cmp.Or(b.inherited[name], fmt.Sprint(defaults[i])))
		if err != nil || have < int(needed[i]) {
			b.set(name, fmt.Sprint(needed[i]))
		}
	}
}
