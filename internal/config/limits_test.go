package config

import "testing"

func TestARateIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]string{
		"5/s": "5/1s", "5 / Sec": "5/1s", "100/1m": "100/1m", "100/minute": "100/1m", "1000/H": "1000/1h", "3/10s": "3/10s",
		"5": "", "0/s": "", "0.5/s": "", "5/": "", "5/100ms": "", "5/fortnight": "", "200000/s": "",
		" 5 / 1m 30s ": "5/1m30s", "5/1 30s": "", "1 5/s": "",
	} {
		rate, err := parseRate(text)
		if got := formatRate(rate); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestARateWithoutAPeriodAsksForOne(t *testing.T) {
	_, err := parseRate("5/")
	mentions(t, err, "must be calls and a period")
}
