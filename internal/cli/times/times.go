// Package times reads times as people type them.
package times

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ErrUnknown means that a text is no time that we read.
var ErrUnknown = errors.New(`give a time such as "2026-03-01 12:00:00+01", "2026-03-01 12:00 Europe/Berlin", "yesterday 14:30" or "10 minutes ago"`)

// Parse reads a time. One with no zone is in that of now.
func Parse(text string, now time.Time) (time.Time, error) {
	words := strings.Fields(text)
	if len(words) > 1 && strings.EqualFold(words[len(words)-1], "ago") {
		span, err := parseSpan(strings.ToLower(strings.Join(words[:len(words)-1], "")))
		return now.Add(-span), err
	}
	text = strings.Join(words, " ")
	// As the date program writes it.
	if fields := regexp.MustCompile(`^\w{3} (\w{3} \d+) ([\d:]+) (\S+) (\d{4})$`).FindStringSubmatch(text); fields != nil {
		if day, err := time.Parse("Jan 2 2006", fields[1]+" "+fields[4]); err == nil {
			text = day.Format(time.DateOnly) + " " + fields[2] + " " + fields[3]
		}
	}
	fields := regexp.MustCompile(`^(?i)(\d{4}[-/]\d\d?[-/]\d\d?|today|yesterday)?[T ]?(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?(am\b|pm\b)? ?(\S*)$`).FindStringSubmatch(text)
	if fields == nil || fields[1]+fields[2] == "" {
		return time.Time{}, ErrUnknown
	}
	zone, abbreviation, err := parseZone(fields[4], now.Location())
	if err != nil {
		return time.Time{}, err
	}
	wall, err := parseWallClock(strings.ToLower(fields[1]), fields[2], strings.ToUpper(fields[3]), now.In(zone))
	if err != nil {
		return time.Time{}, err
	}
	return inZone(wall, zone, abbreviation)
}

func parseSpan(text string) (span time.Duration, _ error) {
	units := map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": 24 * time.Hour, "day": 24 * time.Hour, "w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour,
	}
	part := regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)([a-z]+)`)
	for text != "" {
		fields := part.FindStringSubmatch(text)
		if fields == nil {
			return 0, ErrUnknown
		}
		unit := units[fields[2]]
		if unit == 0 && len(fields[2]) > 2 {
			unit = units[strings.TrimSuffix(fields[2], "s")]
		}
		if unit == 0 {
			return 0, ErrUnknown
		}
		count, _ := strconv.ParseFloat(fields[1], 64) // the pattern admits only numbers
		span, text = span+time.Duration(count*float64(unit)), text[len(fields[0]):]
	}
	return span, nil
}

// parseZone takes an abbreviation only as one of the local zone's, because most stand for several zones.
func parseZone(text string, local *time.Location) (zone *time.Location, abbreviation string, _ error) {
	upper := strings.ToUpper(text)
	switch {
	case text == "":
		return local, "", nil
	case upper == "Z" || upper == "UTC" || upper == "GMT":
		return time.UTC, "", nil
	case text[0] == '+' || text[0] == '-':
		for _, layout := range []string{"-07", "-07:00", "-0700"} {
			if t, err := time.Parse(layout, text); err == nil {
				_, offset := t.Zone()
				return time.FixedZone("", offset), "", nil
			}
		}
		return nil, "", ErrUnknown
	case !strings.Contains(text, "/"):
		return local, upper, nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, "", fmt.Errorf("this machine knows no time zone %q; give its offset, such as +01", text)
	}
	return zone, "", nil
}

// parseWallClock returns what a clock shows, as if that were UTC.
func parseWallClock(day, clock, half string, now time.Time) (time.Time, error) {
	switch day {
	case "", "today":
		day = now.Format(time.DateOnly)
	case "yesterday":
		day = now.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	if clock = cmp.Or(clock, "0:00"); strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	layout := "2006-1-2 15:04:05"
	if half != "" {
		layout = "2006-1-2 3:04:05PM"
	}
	wall, err := time.Parse(layout, strings.ReplaceAll(day, "/", "-")+" "+clock+half)
	if err != nil {
		return wall, fmt.Errorf("there is no such day or hour; %w", ErrUnknown)
	}
	return wall, nil
}

// inZone refuses a time that a change of the clocks skips or repeats.
func inZone(wall time.Time, zone *time.Location, abbreviation string) (time.Time, error) {
	var found []time.Time
	for _, near := range []time.Time{wall.AddDate(0, 0, -1), wall.AddDate(0, 0, 1)} {
		_, offset := near.In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if name, actual := t.Zone(); actual == offset && (abbreviation == "" || name == abbreviation) && !slices.ContainsFunc(found, t.Equal) {
			found = append(found, t)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case abbreviation != "":
		return time.Time{}, fmt.Errorf("%s is not this machine's time zone on that day; give its offset, such as +01, or a name such as Europe/Berlin", abbreviation)
	}
	return time.Time{}, errors.New("a change of the clocks skips or repeats that time; add its offset, such as +01")
}
