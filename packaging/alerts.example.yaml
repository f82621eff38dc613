# Prometheus rules for the metrics of `pgcinch status --prometheus`. The limits suit a nightly backup and a weekly drill.
groups:
  - name: pgcinch
    rules:
      - alert: PgcinchArchiveHasProblems
        # A backlog is stored out of order, so a hole may close by itself.
        expr: pgcinch_status_problems > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.archive }} has a problem of the kind {{ $labels.kind }}; run pgcinch status"
      - alert: PgcinchBackupIsOld
        expr: time() - pgcinch_status_last_backup_timestamp_seconds > 30 * 3600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.archive }} has no usable backup of the last 30 hours"
      - alert: PgcinchWALIsOld
        # A server that writes nothing archives nothing, even with archive_timeout.
        expr: pgcinch_status_run_timestamp_seconds - pgcinch_status_last_wal_timestamp_seconds > 3600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.archive }} has got no WAL for an hour"
      - alert: PgcinchDrillIsOld
        expr: time() - pgcinch_status_last_drill_timestamp_seconds > 8 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.archive }} has had no drill for 8 days"
      - alert: PgcinchStatusIsOld
        expr: time() - pgcinch_status_run_timestamp_seconds > 1800
        labels: {severity: critical}
        annotations:
          summary: "pgcinch status has not been able to read {{ $labels.archive }} for 30 minutes"
      - alert: PgcinchStatusIsMissing
        expr: absent(pgcinch_status_run_timestamp_seconds)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "No host reports the metrics of pgcinch status"
      - alert: PgcinchJobFailed
        # This one needs node_exporter's systemd collector. Of what verify finds, the rules above see only damaged backups.
        expr: node_systemd_unit_state{name=~"pgcinch-.*", state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} has failed on {{ $labels.instance }}"
