package fleet

import (
	"strconv"
	"testing"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

func uplinkOf(machine string, epoch int64) store.Presence {
	return store.Presence{Actor: store.Actor{Workspace: "w", Machine: machine}, Epoch: epoch}
}

func TestAnUplinkThatWasReplacedLeavesTheNewOnesReportAlone(t *testing.T) {
	f, fresh := New(nil), &hubapi.Report{}
	f.keep(uplinkOf("m", 2), fresh)
	f.keep(uplinkOf("m", 1), &hubapi.Report{})
	f.keep(uplinkOf("m", 1), nil)
	if all, _ := f.Reports("w"); all["m"] != fresh {
		t.Errorf("got %v", all)
	}
}

func BenchmarkTheReportsOf500MachinesWith2000Agents(b *testing.B) {
	f := New(nil)
	for i := range 500 {
		f.keep(uplinkOf(strconv.Itoa(i), 1), &hubapi.Report{Agents: make([]hubapi.Agent, 4)})
	}
	for b.Loop() {
		var agents []hubapi.Agent
		all, _ := f.Reports("w")
		for _, r := range all {
			agents = append(agents, r.Agents...)
		}
		if len(agents) != 2000 {
			b.Fatal(len(agents))
		}
	}
}
