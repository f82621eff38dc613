# Copy this file to /etc/pgcinch/pgcinch.yaml, keep what you need, and then set
#   archive_command = 'pgcinch wal push %p'
# The keys are the long names of flags. Relative paths start in this file's folder.

# What stands up here applies to every cluster.
level: default

clusters:
  main:
    # Commands that the server runs find their cluster by this folder. Others take --cluster main.
    data-directory: /var/lib/postgresql/18/main
    archive: /mnt/backup/main
    dbname: host=/run/postgresql user=postgres

    # A section holds the flags of one command.
    wal receive:
      slot: pgcinch
    # The timers pgcinch-expire@main and pgcinch-pack@main need these.
    # expire:
    #   window: 7d
    # wal pack:
    #   older-than: 1d

  shop:
    data-directory: /var/lib/postgresql/18/shop
    archive: s3://example-backups/shop
    recipients-file: shop.pub
    identity: shop.key

    # Debian starts the server with no variables, so give the cloud's here.
    environment:
      AWS_REGION: eu-west-1
    # Each of these takes its value from a file, which only postgres needs to read.
    environment-files:
      AWS_ACCESS_KEY_ID: shop.aws-id
      AWS_SECRET_ACCESS_KEY: shop.aws-secret
