// Package journal is an embeddable write-ahead log that compresses what it stores.
//
// A journal is a folder. It holds entries, each a key and a value, numbered from
// 1 without gaps. One [Journal] at a time writes it, and any number of [Reader]s
// read it, from the same process or from others.
//
// Appends that arrive together form one commit, which is compressed, written and
// synced as a unit. By default commits share one zstd stream, so that even small
// entries shrink, and an append returns once it would survive a power cut.
//
// A crash can leave the last commits incomplete. [Open] cuts such a torn tail
// off. Damage to data that was synced is never taken for one: it is a
// [*DamageError], and [Salvage] copies what is left into a new journal.
//
// The guide is docs/guides/journal.md in the repository, and docs/formats/journal.md
// describes the files.
package journal
