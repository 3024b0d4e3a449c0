package hubapi

import (
	"os"
	"strings"
	"time"
)

const timeoutVariable = "SANDBOXD_UPLINK_TIMEOUT"

// UplinkTimeout returns how long this process lets an uplink stay silent, or
// zero for the relay's default. Each end pings to suit its own.
func UplinkTimeout() (time.Duration, error) {
	text := strings.TrimSpace(os.Getenv(timeoutVariable))
	if text == "" {
		return 0, nil
	}
	timeout, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || timeout < time.Second || timeout > time.Hour {
		return 0, Errorf(CodeInvalid, "give a time from 1s to 1h, such as 10s", "%s is %.40q", timeoutVariable, text)
	}
	return timeout, nil
}
