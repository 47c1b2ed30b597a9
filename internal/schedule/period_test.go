package schedule

import (
	"strings"
	"testing"
	"time"
)

func periodIn(t *testing.T, zoneName, text string) (string, error) {
	t.Helper()
	location, err := Zone(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	p, err := ParsePeriod(text, time.Date(2027, 1, 14, 19, 0, 0, 0, time.UTC), location)
	if p.First.Equal(p.Last) {
		return p.First.Format(time.RFC3339Nano), err
	}
	return p.First.Format(time.RFC3339Nano) + " " + p.Last.Format(time.RFC3339Nano), err
}

func TestEverySpellingWithOneReadingGivesTheSameTime(t *testing.T) {
	t.Parallel()
	for want, spellings := range map[string][]string{
		"2026-12-19T16:00:00Z 2026-12-20T15:59:59.999Z": {
			"2026-12-20", "2026/12/20", "2026.12.20", "20261220", "2026年12月20日", "２０２６／１２／２０", " 2026-12-20\u00a0",
			"20/12/2026", "12/20/2026", "20.12.2026", "20 Dec 2026", "20-dec-2026", "Dec 20, 2026", "December 20th 2026",
		},
		"2027-05-04T16:00:00Z 2027-05-05T15:59:59.999Z": {"2027-5-5", "05/05/2027", "5 May 2027"},
		"2026-12-19T18:00:00Z": {
			"2026-12-20 02:00", "2026/12/20 2:00:00", "2026-12-20t02:00", "Dec 20, 2026 2:00 am", "2026-12-19T18:00:00Z", "2026-12-19 18:00 UTC",
			"2026-12-20T02:00:00+08:00", "2026-12-20 03:00:00 +0900", "2026-12-19 13:00-05", "2026-12-20 03:00 GMT+09:00",
		},
		"2026-12-19T18:00:00.123Z":                      {"2026-12-20 02:00:00.123", "2026-12-19T18:00:00.123Z"},
		"2027-01-14T16:00:00Z 2027-01-15T15:59:59.999Z": {"today"}, // it is the 15th in Shanghai
		"2027-01-13T16:00:00Z 2027-01-14T15:59:59.999Z": {"Yesterday"},
		"2027-01-14T19:00:00Z":                          {"now"},
		"2027-01-07T19:00:00Z":                          {" 7D ago", "168h", "-7d", "6d 24h"},
	} {
		for _, text := range spellings {
			if got, err := periodIn(t, "Asia/Shanghai", text); got != want || err != nil {
				t.Errorf("%q gives %s, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestATimeWithoutOneReadingIsRefused(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"01/02/2027": "could be 2027-02-01 or 2027-01-02", "1969-12-31": "1970", "": "must be a time", "24": "must be a time", "+1h": "must be a time",
		"26/12/20": "must be a time", "2026-02-30": "must be a time", "2026-12": "must be a time", "2026-12-20 02:00 CST": "must be a time",
		"2026-12-20+08:00": "must be a time", "2026-12-20 25:00": "must be a time", "2026-12-20 下午 2:00": "must be a time", "<2026-12-20": "must be a time",
	} {
		if got, err := periodIn(t, "UTC", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %s, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestAPeriodFollowsTheChangesOfTheClock(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{"Europe/Berlin", "2027-03-28", "2027-03-27T23:00:00Z 2027-03-28T21:59:59.999Z"},     // 23 hours
		{"Europe/Berlin", "2027-10-31", "2027-10-30T22:00:00Z 2027-10-31T22:59:59.999Z"},     // 25 hours
		{"Europe/Berlin", "2027-03-28 02:30", "2027-03-28T01:00:00Z"},                        // skipped
		{"Europe/Berlin", "2027-10-31 02:30", "2027-10-31T00:30:00Z"},                        // repeated
		{"America/Sao_Paulo", "2018-11-04", "2018-11-04T03:00:00Z 2018-11-05T01:59:59.999Z"}, // no midnight
	} {
		if got, err := periodIn(t, c[0], c[1]); got != c[2] || err != nil {
			t.Errorf("%s in %s gives %s, %v; want %s", c[1], c[0], got, err, c[2])
		}
	}
}

func FuzzParsePeriod(f *testing.F) {
	for _, seed := range []string{"24h", "7d ago", "2027/1/1", "1st Jan 2027", "2027-01-01T08:00:00+08:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// A zero time would silently mean "no bound".
		if p, err := ParsePeriod(text, time.Unix(1_800_000_000, 0), time.UTC); err == nil && (p.First.IsZero() || p.Last.Before(p.First)) {
			t.Errorf("%q gives %v", text, p)
		}
	})
}
