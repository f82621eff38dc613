package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/walcodec"
)

// This file has the types of flags' values.

type levelValue walcodec.Level

func (l *levelValue) String() string { return walcodec.Level(*l).String() }
func (l *levelValue) Type() string   { return "LEVEL" }

func (l *levelValue) Set(text string) error {
	level, err := walcodec.ParseLevel(text)
	*l = levelValue(level)
	return err
}

type archiveCodecValue archive.Codec

func (c *archiveCodecValue) String() string { return string(*c) }
func (c *archiveCodecValue) Type() string   { return "CODEC" }

func (c *archiveCodecValue) Set(text string) error {
	codec, err := archive.ParseCodec(text)
	*c = archiveCodecValue(codec)
	return err
}

// countValue is a number within bounds. One below them stands for none given.
type countValue struct {
	count       *int
	least, most int
}

func (c countValue) Type() string { return "N" }

func (c countValue) String() string {
	if *c.count < c.least {
		return ""
	}
	return strconv.Itoa(*c.count)
}

func (c countValue) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < c.least || n > c.most {
		return fmt.Errorf("give a whole number from %d to %d", c.least, c.most)
	}
	*c.count = n
	return nil
}

// spanValue is a length of time that is not negative, and may be in days.
type spanValue time.Duration

func (s *spanValue) Type() string { return "TIME" }

func (s *spanValue) String() string {
	if *s == 0 {
		return ""
	}
	return strings.Replace(time.Duration(*s).String(), "m0s", "m", 1)
}

func (s *spanValue) Set(text string) error {
	span, err := time.ParseDuration(text)
	if last := len(text) - 1; last > 0 && text[last] == 'd' {
		var days uint64
		days, err = strconv.ParseUint(text[:last], 10, 16)
		span = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || span < 0 {
		return errors.New("give a length of time with its unit, such as 30s, 90m, 12h or 7d")
	}
	*s = spanValue(span)
	return nil
}

// sizeValue is a number of bytes. Its units are PostgreSQL's, and so powers of 1024.
type sizeValue int64

func (s *sizeValue) String() string { return strconv.FormatInt(int64(*s), 10) }
func (s *sizeValue) Type() string   { return "SIZE" }

func (s *sizeValue) Set(text string) error {
	// To humanize, MB is a million, only MiB is 1024 kB, and 1,5 is 15.
	binary := strings.TrimRight(strings.ToLower(text), "ib")
	if strings.ContainsAny(binary, "kmgtpe") {
		binary += "ib"
	}
	n, err := humanize.ParseBytes(binary)
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("give a number of bytes, or a size such as 512kB, 64MB or 1.5GB")
	}
	*s = sizeValue(n)
	return nil
}

type lsnValue walfile.LSN

func (l *lsnValue) Type() string { return "LSN" }

func (l *lsnValue) String() string {
	if *l == 0 {
		return ""
	}
	return walfile.LSN(*l).String()
}

func (l *lsnValue) Set(text string) error {
	lsn, err := walfile.ParseLSN(text)
	*l = lsnValue(lsn)
	return err
}
