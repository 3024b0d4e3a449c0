package fleet

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"sandboxd/internal/audit"
	"sandboxd/internal/bounded"
	"sandboxd/internal/hubapi"
)

func TestAMachinesLongListIsRefusedBeforeItTakesMemory(t *testing.T) {
	for key, into := range map[string]any{
		"records": new(audit.Page), "buckets": new(audit.Page), "top": new(audit.Page),
		"agents": new(hubapi.Report), "questions": new(hubapi.Report),
	} {
		list := func(n int) []byte { return fmt.Appendf(nil, `{%q:[%s{}]}`, key, strings.Repeat("{},", n-1)) }
		if err := json.Unmarshal(list(bounded.Max), into); err != nil {
			t.Errorf("%s: %v", key, err)
		}
		long := list(100_000)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := json.Unmarshal(long, into)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; err == nil || took > 10*uint64(len(long)) {
			t.Errorf("%s: %d bytes took %d, with the error %v", key, len(long), took, err)
		}
	}
}
