name: pgcinch
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: database
priority: optional
maintainer: The pgcinch project
description: |
  compression for PostgreSQL's backups, WAL, connections and bulk loads
  pgcinch backs up and restores clusters, archives and streams WAL, compresses
  the wire protocol between two proxies, and serves files to Greenplum and
  Cloudberry.
umask: 0o022
contents:
  - {src: "dist/pgcinch-linux-${ARCH}", dst: /usr/bin/pgcinch, expand: true}
  - {src: dist/manuals/man1/*.1.gz, dst: /usr/share/man/man1/}
  - {src: dist/manuals/pgcinch.bash, dst: /usr/share/bash-completion/completions/pgcinch}
  - {src: dist/manuals/pgcinch.zsh, dst: /usr/share/zsh/vendor-completions/_pgcinch}
  - {src: dist/manuals/pgcinch.fish, dst: /usr/share/fish/vendor_completions.d/pgcinch.fish}
  - {src: packaging/systemd/*.service, dst: /usr/lib/systemd/system/}
  - {src: packaging/systemd/*.timer, dst: /usr/lib/systemd/system/}
  - {src: README.md, dst: /usr/share/doc/pgcinch/README.md}
  - {src: ARCHITECTURE.md, dst: /usr/share/doc/pgcinch/ARCHITECTURE.md}
  - {src: docs/, dst: /usr/share/doc/pgcinch/docs, type: tree}
  - {src: packaging/pgcinch.example.yaml, dst: /usr/share/doc/pgcinch/examples/pgcinch.yaml}
  - {src: packaging/alerts.example.yaml, dst: /usr/share/doc/pgcinch/examples/alerts.yaml}
  - {dst: /etc/pgcinch, type: dir}
