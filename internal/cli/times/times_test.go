package times

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestParse(t *testing.T) {
	berlin, _ := time.LoadLocation("Europe/Berlin")
	now := time.Date(2026, 7, 1, 0, 30, 0, 0, berlin)
	for text, want := range map[string]string{
		"2026-03-01 12:00:00.123456+00":    "2026-03-01 12:00:00.123456",
		"2026-03-01T12:00:00Z":             "2026-03-01 12:00:00",
		"2026-03-01t12:00:00,5+05:30":      "2026-03-01 06:30:00.5",
		" 2026-03-01  12:00:00 -0800 ":     "2026-03-01 20:00:00",
		"2026-03-01 12:00:00.250 UTC":      "2026-03-01 12:00:00.25",
		"2026/3/1 9:05":                    "2026-03-01 08:05:00",
		"2026-03-01":                       "2026-02-28 23:00:00",
		"2026-03-01 12:00 America/Chicago": "2026-03-01 18:00:00",
		"2026-03-01 2:30 pm":               "2026-03-01 13:30:00",
		"2026-10-25 02:30 CEST":            "2026-10-25 00:30:00",
		"Sun Mar  1 12:00:00 CET 2026":     "2026-03-01 11:00:00",
		"0:10":                             "2026-06-30 22:10:00",
		"Yesterday 14:30":                  "2026-06-30 12:30:00",
		"today 14:30 UTC":                  "2026-06-30 14:30:00",
		"10 minutes ago":                   "2026-06-30 22:20:00",
		"1h 30m ago":                       "2026-06-30 21:00:00",
		"2 days ago":                       "2026-06-28 22:30:00",
		"2026-10-25 02:30":                 "skips or repeats",
		"2026-03-29 02:30":                 "skips or repeats",
		"2026-03-01 12:00 CST":             "not this machine's time zone",
		"2026-03-01 12:00 Mars/Olympus":    "knows no time zone",
		"2026-02-30":                       "no such day",
		"03/01/2026":                       "give a time such as",
		"5 months ago":                     "give a time such as",
		"5ms ago":                          "give a time such as",
		"":                                 "give a time such as",
	} {
		parsed, err := Parse(text, now)
		if got := parsed.UTC().Format("2006-01-02 15:04:05.999999"); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}
