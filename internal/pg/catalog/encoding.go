package catalog

import (
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
)

// toUTF8 converts a name from a database's encoding, which is numbered as in pg_wchar.h.
// It leaves SQL_ASCII, EUC_TW, EUC_JIS_2004 and MULE_INTERNAL as they are.
func toUTF8(name string, id uint32) string {
	encodings := [...]encoding.Encoding{
		1: japanese.EUCJP, simplifiedchinese.GBK, korean.EUCKR,
		// LATIN1 to LATIN10
		8: charmap.ISO8859_1, charmap.ISO8859_2, charmap.ISO8859_3, charmap.ISO8859_4, charmap.ISO8859_9,
		charmap.ISO8859_10, charmap.ISO8859_13, charmap.ISO8859_14, charmap.ISO8859_15, charmap.ISO8859_16,
		18: charmap.Windows1256, charmap.Windows1258, charmap.CodePage866, charmap.Windows874, charmap.KOI8R, charmap.Windows1251, charmap.Windows1252,
		25: charmap.ISO8859_5, charmap.ISO8859_6, charmap.ISO8859_7, charmap.ISO8859_8,
		29: charmap.Windows1250, charmap.Windows1253, charmap.Windows1254, charmap.Windows1255, charmap.Windows1257, charmap.KOI8U,
	}
	if id < uint32(len(encodings)) && encodings[id] != nil {
		name, _ = encodings[id].NewDecoder().String(name) // a decoder replaces what it cannot read
	}
	return name
}
