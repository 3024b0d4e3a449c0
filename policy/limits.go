package policy

import (
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// Limits is the [limits] table. A zero value is no limit.
type Limits struct {
	Timeout Setting[Timeout]
	Memory  Setting[Memory]
	CPUs    Setting[CPUs]
	PIDs    Setting[PIDs]
}

type (
	// Timeout is how long a sandbox may run.
	Timeout time.Duration
	// Memory is a size in bytes.
	Memory int64
	// CPUs is processor time, in cores.
	CPUs float64
	// PIDs is a number of processes and threads.
	PIDs int
)

// none turns off what an earlier file has set.
const none = "none"

func orNone[T any](parse func(string) (T, *Error)) func(string) (T, *Error) {
	return func(text string) (zero T, _ *Error) {
		if text = strings.ToLower(text); text == none {
			return zero, nil
		}
		return parse(text)
	}
}

func noneIf(zero bool, text string) string {
	if zero {
		return none
	}
	return text
}

func (t Timeout) String() string { return noneIf(t == 0, time.Duration(t).String()) }
func (c CPUs) String() string    { return noneIf(c == 0, strconv.FormatFloat(float64(c), 'f', -1, 64)) }
func (p PIDs) String() string    { return noneIf(p == 0, strconv.Itoa(int(p))) }

func (m Memory) String() string {
	size, unit := int64(m), "BKMGT"
	for ; size%1024 == 0 && len(unit) > 1; unit = unit[1:] {
		size /= 1024
	}
	return noneIf(m == 0, strconv.FormatInt(size, 10)+unit[:1])
}

func parseTimeout(text string) (Timeout, *Error) {
	limit, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || limit <= 0 {
		return 0, problem(`write a number and s, m or h, such as "90s" or "1h30m", or "none"`, "%s is not a length of time", quote(text))
	}
	return Timeout(limit), nil
}

func parseMemory(text string) (Memory, *Error) {
	const (
		least, most = 4 * units.MiB, units.PiB
		fix         = `write a number and M or G, such as "512M" or "2G", or "none"`
	)
	if strings.HasSuffix(text, "i") { // as Kubernetes writes it
		text += "b"
	}
	size, err := units.RAMInBytes(text)
	switch {
	case err != nil || !strings.ContainsAny(text, "bkmgt"):
		return 0, problem(fix, "%s is not a size with a unit", quote(text))
	case size < least || size > most:
		return 0, problem(fix, "%s is not between %s and %s", quote(text), Memory(least), Memory(most))
	}
	return Memory(size), nil
}

func parseCPUs(text string) (CPUs, *Error) {
	const least, most = 0.01, 8192 // the kernel's shortest quota, and its most processors
	if cores, err := strconv.ParseFloat(text, 64); err == nil && cores >= least && cores <= most {
		return CPUs(cores), nil
	}
	return 0, problem(`write a number such as 2 or 0.5, or "none"`, "%s is not a number of cores from %v to %v", quote(text), least, most)
}

func parsePIDs(text string) (PIDs, *Error) {
	const most = 1 << 22 // the kernel's own limit
	count, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	if err != nil || count < 1 || count > most {
		return 0, problem(`write a whole number such as 512, or "none"`, "%s is not a number of processes from 1 to %d", quote(text), most)
	}
	return PIDs(count), nil
}
