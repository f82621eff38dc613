package analyze

import "time"

// Report is the result of an analysis. Its figures are for the whole input, and so
// are scaled up if only a sample was read. A margin is then half the width of a 95% interval.
// Times are CPU seconds on this machine.
type Report struct {
	Input Input `json:"input"`
	// Total, Types and the first four figures of each are those of pg_waldump --stats.
	Total     RecordStats `json:"total"`
	Types     []TypeStats `json:"record_types"`
	Relations []Relation  `json:"relations"`
	Tables    []Table     `json:"tables"`
	Hours     []Hour      `json:"hours"`

	WALCompression []Setting     `json:"wal_compression"`
	WholeRecord    []WholeRecord `json:"whole_record_compression"`
	Archive        []ArchiveForm `json:"archive"`
	Packs          Packs         `json:"packs"`
	// Whole is nil unless the input is in an archive that has backups, or in a data directory.
	Whole *Whole `json:"whole_archive"`
	// Rate is nil if the input's commits span too little time, or come from several clusters.
	Rate *Rate `json:"rate"`

	Recommendations []string `json:"recommendations"`
	Warnings        []string `json:"warnings"`
}

// Input describes what was analyzed.
type Input struct {
	Paths []string `json:"paths"`
	// Major is the version of PostgreSQL, or 0 if pgcinch does not know it.
	Major       int   `json:"postgresql_major"`
	SegmentSize int64 `json:"segment_size"`
	// Segments hold WAL. SegmentsRead of them were read, and the archive codecs ran on TriedBytes of those.
	Segments     int   `json:"segments"`
	SegmentsRead int   `json:"segments_read"`
	TriedBytes   int64 `json:"tried_bytes"`
	// SegmentsIgnored are recycled, unwritten, gone, or another copy of one that counts.
	SegmentsIgnored int    `json:"segments_ignored"`
	FirstLSN        string `json:"first_lsn"`
	LastLSN         string `json:"last_lsn"`
	// WALBytes is the records with their alignment and the pages' headers.
	WALBytes  int64 `json:"wal_bytes"`
	WALMargin int64 `json:"wal_bytes_margin,omitzero"`
	// WrittenWith lists the compression that its page images have: off if none has any.
	WrittenWith []string `json:"written_with"`
}

// RecordStats counts records. RecordBytes leaves out their page images.
type RecordStats struct {
	Records       int64 `json:"records"`
	RecordBytes   int64 `json:"record_bytes"`
	ImageBytes    int64 `json:"image_bytes"`
	CombinedBytes int64 `json:"combined_bytes"`
	Images        int64 `json:"images"`
	// These are estimates of the two parts' shares in pgcinch's output at its default level.
	RecordBytesAfter int64 `json:"record_bytes_after"`
	ImageBytesAfter  int64 `json:"image_bytes_after"`

	RecordMargin   int64 `json:"record_bytes_margin,omitzero"`
	ImageMargin    int64 `json:"image_bytes_margin,omitzero"`
	CombinedMargin int64 `json:"combined_bytes_margin,omitzero"`
}

// TypeStats counts the records of one type.
type TypeStats struct {
	Name string `json:"name"`
	RecordStats
}

// Usage is the WAL of a relation or a table.
type Usage struct {
	Bytes      int64 `json:"bytes"`
	Margin     int64 `json:"bytes_margin,omitzero"`
	ImageBytes int64 `json:"image_bytes"`
	BytesAfter int64 `json:"bytes_after"`
}

// Relation is the bytes of one file of a table, an index or a sequence.
type Relation struct {
	// Name is tablespace/database/relfilenode, or empty for what belongs to none.
	Name string `json:"name"`
	// Relation is database.schema.name, if that is known, and Table that of the table which it is a part of.
	Relation string `json:"relation,omitempty"`
	Table    string `json:"table,omitempty"`
	Usage
}

// Table is the bytes of all the files of a table, with its indexes and TOAST.
type Table struct {
	// Name is database.schema.table. A file that has no known table stands alone, under its Relation.Name.
	Name string `json:"name"`
	Usage
	PartBytes int64 `json:"index_and_toast_bytes"`
}

// Hour is the WAL that was written in one.
type Hour struct {
	Start time.Time `json:"start"`
	Bytes int64     `json:"bytes"`
}

// Whole is an archive with the input's WAL, at pgcinch's default level, and backups.
type Whole struct {
	WAL     Cost    `json:"wal"`
	Backups Backups `json:"backups"`
	Bytes   int64   `json:"bytes"`
	Margin  int64   `json:"bytes_margin,omitzero"`
}

// Backups are those that an archive holds, or else a first one that is estimated from DataBytes of a data directory.
type Backups struct {
	Count     int   `json:"count"`
	Estimated bool  `json:"estimated"`
	DataBytes int64 `json:"data_bytes,omitzero"`
	Bytes     int64 `json:"bytes"`
	Margin    int64 `json:"bytes_margin,omitzero"`
}

// Cost is a size, and the CPU time to get there and back.
type Cost struct {
	Bytes             int64   `json:"bytes"`
	Margin            int64   `json:"bytes_margin,omitzero"`
	CompressSeconds   float64 `json:"compress_seconds"`
	DecompressSeconds float64 `json:"decompress_seconds"`
}

// Setting is the WAL that a value of wal_compression would give.
type Setting struct {
	Name string `json:"setting"`
	Cost
}

// WholeRecord is the WAL of a server that compressed whole records in place of page images.
type WholeRecord struct {
	Codec  string  `json:"codec"`
	Bounds []Bound `json:"bounds"`
	// PaysFrom is the bound below which it stops paying, or nil if it never pays.
	PaysFrom *int `json:"pays_from"`
}

// Bound is the outcome of compressing the records of at least From bytes.
type Bound struct {
	From int `json:"from"`
	Cost
}

// ArchiveForm is the input as one codec would archive it.
type ArchiveForm struct {
	Name string `json:"name"`
	Cost
	// PricePerMonth is that of keeping BytesPerMonth for a month. Both need a Rate.
	BytesPerMonth int64   `json:"bytes_per_month,omitzero"`
	PricePerMonth float64 `json:"price_per_month,omitzero"`
}

// Rate is how fast the WAL was written, going by the times of its commits.
type Rate struct {
	From           time.Time `json:"from"`
	To             time.Time `json:"to"`
	BytesPerSecond float64   `json:"bytes_per_second"`
	PricePerGB     float64   `json:"price_per_gb_month"`
}
