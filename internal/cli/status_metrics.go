package cli

import (
	"time"

	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/sys/metrics"
)

// statusMetrics gives times rather than ages, so that they stay true while the file gets old.
func statusMetrics(r *status.Report) string {
	var registry metrics.Registry
	gauge := func(name, help string, value float64, labels ...metrics.Label) {
		labels = append(labels, metrics.Label{Name: "archive", Value: printable(r.Archive)})
		registry.Gauge("pgcinch_status_"+name, help, labels...).Set(value)
	}
	moment := func(name, help string, t time.Time) {
		gauge(name+"_timestamp_seconds", help+", or 0.", float64(max(t.Unix(), 0)))
	}
	moment("run", "When the archive was looked at", r.Time)
	moment("last_backup", "When the last usable backup for the live timeline ended", r.LastBackup)
	moment("last_wal", "When WAL was last stored", r.LastWAL)
	var live status.Span
	for _, s := range r.Spans {
		if s.Timeline == r.Live {
			live = s
		}
	}
	moment("recoverable_from", "The start of the live timeline's last recoverable span", live.From.Add(time.Second-1))
	moment("recoverable_to", "The time to which that span surely goes", live.To)
	problems := map[status.Kind]float64{}
	for _, p := range r.Problems {
		problems[p.Kind]++
	}
	for _, kind := range status.Kinds() {
		gauge("problems", "Problems, by kind.", problems[kind], metrics.Label{Name: "kind", Value: string(kind)})
	}
	gauge("usable_backups", "Backups that can be restored.", float64(usable(r.Recoveries)))
	gauge("timeline", "The live timeline.", float64(r.Live))
	gauge("backup_bytes", "The size of the backups as stored.", float64(r.BackupBytes))
	gauge("wal_bytes", "The size of the WAL as stored, estimated from a sample.", float64(r.WALBytes))
	var drilled time.Time
	if d := r.LastDrill; d != nil {
		drilled = d.Started
		gauge("last_drill_duration_seconds", "How long the last drill took to restore and recover.", d.RestoreSeconds+d.RecoverySeconds)
	}
	moment("last_drill", "When the last drill started", drilled)
	return registry.String()
}
