package cron

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	robfig "github.com/robfig/cron/v3"
)

func parse(t *testing.T, expression string) Schedule {
	t.Helper()
	s, err := Parse(expression)
	if err != nil {
		t.Fatalf("%q: %v", expression, err)
	}
	return s
}

const layout = "2006-01-02T15:04Z07:00"

func moment(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestRuns(t *testing.T) {
	// Each has the time to start from, and then the runs.
	for _, c := range []struct{ name, expression, times string }{
		{"a skipped time", "TZ=America/New_York 15 2 * * *", "2027-03-13T12:00-05:00 2027-03-14T03:00-04:00 2027-03-15T02:15-04:00"},
		{"several in one gap", "TZ=America/New_York 0,30 2,3 * * *", "2027-03-13T12:00-05:00 2027-03-14T03:00-04:00 2027-03-14T03:30-04:00"},
		{"a doubled time", "TZ=America/New_York 15 1 * * *", "2027-11-06T12:00-04:00 2027-11-07T01:15-04:00 2027-11-08T01:15-05:00"},
		{"set in the second pass", "TZ=America/New_York 15 1 * * *", "2027-11-07T01:05-05:00 2027-11-08T01:15-05:00"},
		{"a rhythm in a doubled hour", "TZ=America/New_York */30 * * * *", "2027-11-07T01:10-04:00 2027-11-07T01:30-04:00 2027-11-07T01:00-05:00 2027-11-07T01:30-05:00"},
		{"a rhythm at a gap", "TZ=America/New_York 15 * * * *", "2027-03-14T01:15-05:00 2027-03-14T03:15-04:00"},
		{"stepped hours are fixed times", "TZ=America/Havana 0 */12 * * *", "2024-11-02T13:00-04:00 2024-11-03T00:00-04:00 2024-11-03T12:00-05:00"},
		{"no midnight", "TZ=America/Sao_Paulo @daily", "2018-11-03T12:00-03:00 2018-11-04T01:00-02:00 2018-11-05T00:00-02:00"},
		{"half an hour", "TZ=Australia/Lord_Howe 10 2 * * *", "2024-10-05T12:00+10:30 2024-10-06T02:30+11:00 2024-10-07T02:10+11:00"},
		{"a skipped day", "TZ=Pacific/Apia 0 9 * * FRI", "2011-12-24T12:00-10:00 2011-12-31T00:00+14:00 2012-01-06T09:00+14:00"},
		{"no leap year in 2100", "0 0 29 2 *", "2096-02-29T00:00Z 2104-02-29T00:00Z"},
		{"nor for a rhythm", "TZ=Europe/Berlin 0 * 29 2 *", "2096-02-29T23:00+01:00 2104-02-29T00:00+01:00"},
		{"the end of a leap year", "TZ=Europe/Berlin 0 12 * * *", "2040-12-30T13:00+01:00 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00"},
	} {
		s, times := parse(t, c.expression), strings.Fields(c.times)
		for i, want := range times[1:] {
			if got, _ := s.Next(moment(t, times[i])); !got.Equal(moment(t, want)) {
				t.Errorf("%s: after %s came %s, want %s", c.name, times[i], got.In(s.zone).Format(layout), want)
			}
		}
	}
	for _, expression := range []string{"0 0 30 2 *", "TZ=Europe/Berlin 0 * 31 4 *", ", * * * *"} {
		if got, ok := parse(t, expression).Next(moment(t, "2027-01-01T00:00Z")); ok {
			t.Errorf("%q runs at %v", expression, got)
		}
	}
}

func TestSevenIsSunday(t *testing.T) {
	for days, same := range map[string]string{
		"7": "0", "07": "0", "3,7": "0,3", "5-7": "0,5,6", "Fri-7": "0,5,6", "0-7": "0-6", "7-7": "0",
		"1-7/2": "0,1,3,5", "2-7/2": "2,4,6", "7/2": "0", "1/2": "1,3,5", "*/7": "0", "1-7/9223372036854775807": "1",
	} {
		if got, want := parse(t, "0 0 * * "+days).fields.Dow, parse(t, "0 0 * * "+same).fields.Dow; got != want {
			t.Errorf("%s gave the days %b, want %b", days, got, want)
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	for _, expression := range []string{
		"", "TZ=UTC", "TZ=UTC TZ=UTC", "TZ=Nowhere @daily", "@every", "@every x", "@often", "* * * *", "60 * * * *",
		"* * * * 8", "* * * * 8-7", "* * * * 1-7/0", "* * * * x-7", "* * * * 7-1",
	} {
		if _, err := Parse(expression); err == nil {
			t.Errorf("%q was accepted", expression)
		}
	}
}

func TestEvery(t *testing.T) {
	for interval, want := range map[string]time.Duration{
		"40ms": 40 * time.Millisecond, "1.5s": 1500 * time.Millisecond, "2500us": 2 * time.Millisecond,
		"1ns": time.Millisecond, "0s": time.Second, "-1h": time.Second,
	} {
		s, due := parse(t, "@every "+interval), moment(t, "2027-01-01T00:00Z")
		if s.Every != want {
			t.Errorf("%s gave %v, want %v", interval, s.Every, want)
		}
		if got, _ := s.Following(due, due.Add(want*5/2)); got.Sub(due) != 3*want {
			t.Errorf("%s drifts after a late run: the next is %v after it was due", interval, got.Sub(due))
		}
	}
}

// Away from clock changes the parser's own library is right, and stored expressions mean what it says.
func TestExpressionsMeanWhatTheParserSays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices string) string {
		list := strings.Fields(choices)
		return list[random.IntN(len(list))]
	}
	for range 2000 {
		times := strings.Join([]string{
			pick("* ? 0 59 */7 5/20 10-20/3 1,2,"), pick("* 0 23 */5 9-17 0-23"), pick("* ? 1 28 */2 */1 1-31 *,3 10-15"),
			pick("* 2 JAN-mar */5 dec"), pick("* ? 0 sun MON-FRI */2 1/2 0-6 *-7 6,0"),
		}, " ")
		if random.IntN(10) == 0 {
			times = pick("@yearly @annually @monthly @weekly @daily @midnight @hourly")
		}
		expression := pick("TZ=UTC CRON_TZ= CRON_TZ=Asia/Kathmandu") + "  " + times + " "
		theirs, err := robfig.ParseStandard(expression)
		if err != nil {
			t.Fatal(err)
		}
		now := time.UnixMilli(1_800_000_000_000 + random.Int64N(1e11))
		if got, _ := parse(t, expression).Next(now); !got.Equal(theirs.Next(now)) {
			t.Fatalf("%q after %v: got %v, want %v", expression, now, got, theirs.Next(now))
		}
	}
}

// Two zones stand for two workers' opinions of one zone.
func TestWorkersThatDisagreeOnAZoneRunEachTimeOnce(t *testing.T) {
	for _, zones := range [][2]string{{"UTC", "UTC"}, {"Etc/GMT-1", "Etc/GMT-2"}, {"Asia/Tokyo", "UTC"}} {
		for times, want := range map[string]int{"0 12 * * *": 365, "0 12 2 * *": 12} {
			workers := []Schedule{parse(t, "TZ="+zones[0]+" "+times), parse(t, "TZ="+zones[1]+" "+times)}
			var dates []string
			due, _ := workers[0].Next(moment(t, "2027-01-01T00:00Z"))
			for due.UTC().Year() == 2027 {
				dates = append(dates, due.UTC().Format(time.DateOnly))
				due, _ = workers[len(dates)%2].Following(due, due.Add(time.Second))
			}
			if runs, days := len(dates), len(slices.Compact(dates)); runs != want || days != want {
				t.Errorf("%q in %v ran %d times on %d days, want %d", times, zones, runs, days, want)
			}
		}
	}
}
