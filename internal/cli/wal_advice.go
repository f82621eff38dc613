package cli

import (
	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func archiveAdvice() []advice {
	return []advice{
		{seal.ErrNoIdentity, "name the private key's file with --identity"},
		{seal.ErrWrongIdentity, "name the right private key's file with --identity"},
		{archive.ErrNoRecipient, "give its public key with --recipient"},
		{cache.ErrUnfit, "name another with --cache-dir"},
		{wal.ErrGap, "push the file from another copy, or add --stop-at-gap to recover up to the gap"},
		{wal.ErrMarkersLost, "to recover before that, give wal fetch the receiver's spool with --spool DIR, or --spool none if there was no receiver"},
		{wal.ErrNeedsSpool, "it needs --spool, a local folder outside the archive"},
		{wal.ErrSpool, "to recover without its commits, add --spool none"},
		{wal.ErrSpoolElsewhere, "copy it here and name it with --spool"},
		{wal.ErrNoLimit, "name the oldest segment to keep, a base backup with --keep-backup, or an age with --older-than"},
		{wal.ErrNoAnchor, "name each base backup that you have with --keep-backup, or add --no-backup if none needs this WAL"},
		{wal.ErrUnnamedBackups, "name each that you have with --keep-backup"},
		{wal.ErrDoubtfulBackup, "name each that you have with --keep-backup, or add --trust-backup-files"},
		{wal.ErrDecryptAndEncrypt, "give only one of --decrypt and --recipient"},
		{wal.ErrPackKeys, "give the archive's private key with --identity, and all its public keys with --recipient"},
		{seal.ErrKeyLeftOut, "give all the public keys that wal push has, with --recipient"},
		{wal.ErrPlainReaders, "if every standby and recovery uses `pgcinch wal fetch`, add --any-codec"},
		{wal.ErrNotEncrypted, "leave out --recipient, or first encrypt the archive with `pgcinch wal convert`"},
		{wal.ErrStaysEncrypted, "give --recipient to keep it so, or --decrypt"},
	}
}
