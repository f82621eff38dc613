package xlog

import (
	"bytes"
	"slices"
	"testing"
)

// Tests in walcodec compare the records found in real WAL with pg_waldump's.

func (r Record) raw() []byte {
	var payload []byte
	for _, b := range r.Blocks {
		payload = slices.Concat(payload, b.Image, b.Data)
	}
	raw := slices.Concat(make([]byte, r.HeadersSize()), payload, r.Main)
	r.Seal(raw)
	return raw
}

var sampleRecords = []Record{
	{Rmgr: 0, Info: 0x40},
	{Xid: 7, Extras: HasOrigin | HasTopXid | HasLongMain, Origin: 3, TopXid: 6, Main: make([]byte, 300)},
	{Xid: 8, Rmgr: RmgrHeap, Extras: HasShortMain, Main: []byte("main"), Blocks: []Block{
		{Flags: BlockHasData, Relation: Relation{1, 2, 3}, Number: 4, Data: []byte("data")},
		{ID: 1, Flags: BlockHasImage | BlockSameRel, ImageFlags: 0x05, Compressed: true, HoleOffset: 40, HoleLength: 99, Image: []byte("image")},
	}},
}

// samplePage is the first part of a page of PostgreSQL 18.
func samplePage() []byte {
	page := le.AppendUint64(le.AppendUint64(le.AppendUint64(nil, 1<<32|0xD118), 5*PageSize), 0)
	for _, r := range sampleRecords {
		page = append(page, r.raw()...)
		page = append(page, make([]byte, -len(page)&7)...)
	}
	return page
}

func TestScannerFindsRecordsAndTheirPositions(t *testing.T) {
	var s Scanner
	s.Reset(Unpage(append([]byte("noise"), samplePage()...), nil))
	lsn := uint64(5*PageSize + ShortHeaderSize)
	for i, want := range sampleRecords {
		if !s.Scan() || s.Record.LSN != lsn || !bytes.Equal(s.Record.raw(), want.raw()) {
			t.Fatalf("record %d at %d: got %+v", i, lsn, s.Record)
		}
		lsn += uint64(Align(len(want.raw())))
	}
	if s.Scan() {
		t.Error("found a record after the last")
	}
}

func TestImageFlagsDependOnTheVersion(t *testing.T) {
	for flags, want := range map[uint8][2]Compression{
		0x01: {Uncompressed, Uncompressed}, 0x02: {Pglz, Uncompressed}, 0x04: {Uncompressed, Pglz}, 0x0A: {Pglz, LZ4}, 0x11: {Uncompressed, Zstd},
	} {
		if b := (Block{ImageFlags: flags}); [2]Compression{b.Compression(0xD10D), b.Compression(0xD110)} != want {
			t.Errorf("flags %#02x are not %v in versions 14 and 15", flags, want)
		}
	}
}

// FuzzRecord checks that whatever parses is written again byte for byte.
func FuzzRecord(f *testing.F) {
	for _, r := range sampleRecords {
		f.Add(r.raw(), uint16(0xD118))
	}
	f.Fuzz(func(t *testing.T, raw []byte, magic uint16) {
		if raw = slices.Clone(raw); len(raw) >= RecordHeaderSize {
			le.PutUint32(raw, uint32(len(raw)))
			le.PutUint32(raw[20:], recordCRC(raw))
		}
		if r := new(Record); r.parse(raw, Magic(magic)) && !bytes.Equal(r.raw(), raw) {
			t.Errorf("%+v is not written as it was read", r)
		}
	})
}

func FuzzPages(f *testing.F) {
	f.Add(samplePage())
	f.Add(slices.Concat(samplePage(), make([]byte, PageSize), samplePage()))
	f.Fuzz(func(t *testing.T, original []byte) {
		wal := slices.Clone(original)
		stream, pages := Unpage(wal, nil)
		if s, end := new(Scanner), 0; len(pages) > 0 {
			for s.Reset(stream, pages); s.Scan(); end = s.End {
				if s.Start < end {
					t.Fatalf("the record at %d overlaps the one that ends at %d", s.Start, end)
				}
			}
		}
		if Repage(wal, len(stream), pages); !bytes.Equal(wal, original) {
			t.Error("Repage does not undo Unpage")
		}
	})
}
