package schedule

import (
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"sandboxd/internal/localapi"
)

// times is a cron expression in a time zone. The library is shown only wall
// clocks, as times in UTC: given a zone, its Next returns a repeated time twice
// and notices only gaps of one whole hour.
type times struct {
	wall *cron.SpecSchedule
	zone *time.Location
}

func parseTimes(expression, zone string) (t times, err error) {
	const (
		fields        = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom
		leapYearsSpan = 8
	)
	bad := func(why string) error {
		return localapi.Errorf(localapi.Invalid, "%.80q is not a usable cron expression: %.200s", expression, why).
			WithHint("give minute, hour, day, month and weekday in quotes, as in '30 2 * * mon-fri', or @hourly, @daily, @weekly or @monthly")
	}
	if strings.Contains(expression, "=") {
		return times{}, bad("a time zone goes in --timezone")
	}
	parsed, err := cron.MustNewParser(fields).WithMaxSearchYears(leapYearsSpan).Parse(strings.ToLower(strings.TrimSpace(expression)))
	if err != nil {
		return times{}, bad(err.Error())
	}
	var ok bool
	if t.wall, ok = parsed.(*cron.SpecSchedule); !ok {
		return times{}, bad("it names no time of day")
	}
	t.wall.Location, t.zone = time.UTC, time.Local
	if t.wall.Next(time.Now()).IsZero() {
		return times{}, bad("that date never comes")
	}
	if zone = strings.TrimSpace(zone); zone != "" {
		if t.zone, err = time.LoadLocation(zone); err != nil {
			return times{}, localapi.Errorf(localapi.Invalid, "%.80q is not a time zone that this machine knows", zone).
				WithHint("write it as in /usr/share/zoneinfo, capitals included: Europe/Berlin, America/New_York or UTC")
		}
	}
	return t, nil
}

// next returns the first time that is later than after.
func (t times) next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	if t.wall.Hour&everyHour == everyHour {
		return t.nextShown(after).In(t.zone)
	}
	offset, _ := t.period(after)
	for wall := after.Add(offset); ; {
		if wall = t.wall.Next(wall); wall.IsZero() {
			return wall
		}
		if at := t.firstReached(wall); at.After(after) {
			return at.In(t.zone)
		}
	}
}

// nextShown returns the next instant at which the clock shows a time that matches.
func (t times) nextShown(after time.Time) time.Time {
	for within := after; ; {
		offset, end := t.period(within)
		if at := t.wall.Next(after.Add(offset)).Add(-offset); end.IsZero() || at.Before(end) {
			return at
		}
		within, after = end, end.Add(-time.Second)
	}
}

// firstReached returns the first instant at which the clock shows wall or a later time.
func (t times) firstReached(wall time.Time) time.Time {
	for start := wall.Add(-24 * time.Hour); ; {
		offset, end := t.period(start)
		switch at := wall.Add(-offset); {
		case at.Before(start):
			return start
		case end.IsZero() || at.Before(end):
			return at
		}
		start = end
	}
}

// period returns the zone's offset at an instant, and when that may change, or zero for never.
func (t times) period(at time.Time) (offset time.Duration, end time.Time) {
	at = at.In(t.zone)
	_, seconds := at.Zone()
	if _, end = at.ZoneBounds(); !end.IsZero() && !end.After(at) { // as on the last day of a leap year
		end = at.Truncate(time.Hour).Add(time.Hour)
	}
	return time.Duration(seconds) * time.Second, end
}
