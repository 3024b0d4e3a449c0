package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/net/netutil"

	"sandboxd/internal/agent"
	"sandboxd/internal/localapi"
	"sandboxd/internal/localsock"
)

const maxScrapers = 4

// gauge reports one value. Its name may have labels, which must name no agent:
// whoever can reach the port can read them.
type gauge func(name string, value int)

// served counts a request. Its name and code come from fixed lists.
func (d *daemon) served(name string, err error) {
	code := "ok"
	if err != nil {
		code = string(localapi.CodeOf(err))
	}
	d.counters.GetOrCreateCounter(fmt.Sprintf("sandboxd_api_requests_total{request=%q,code=%q}", name, code)).Inc()
}

// metricsPart does not fail for a port that is taken, which would cost the owner every agent command.
func (d *daemon) metricsPart() (part, error) {
	file, err := readSettings(d.Dirs)
	address := strings.TrimSpace(cmp.Or(d.Metrics, file.Metrics))
	if err != nil || address == "" {
		return part{}, err
	}
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") { // every interface must be asked for by address
		address = "127.0.0.1:" + port
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		d.log.Error("cannot serve metrics", "error", err)
		return part{name: "metrics", status: func() string { return "not served: " + err.Error() }}, nil //nolint:nilerr // see above
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		d.writeMetrics(r.Context(), w)
	})
	return part{
		name:   "metrics",
		status: func() string { return fmt.Sprintf("http://%s/metrics", listener.Addr()) },
		run: func(ctx context.Context) error {
			localsock.Serve(ctx, netutil.LimitListener(listener, maxScrapers), mux)
			return nil
		},
	}, nil
}

func (d *daemon) writeMetrics(ctx context.Context, w io.Writer) {
	metrics.WriteGaugeUint64(w, fmt.Sprintf("sandboxd_build_info{version=%q}", d.Version), 1)
	for _, p := range d.parts {
		if p.metrics != nil {
			p.metrics(ctx, func(name string, value int) { metrics.WriteGaugeUint64(w, name, uint64(value)) })
		}
	}
	d.counters.WritePrometheus(w)
	metrics.WriteProcessMetrics(w)
	metrics.WriteFDMetrics(w)
}

func (a *agents) metrics(ctx context.Context, report gauge) {
	counts := a.count(ctx)
	for _, status := range agent.Statuses() {
		report(fmt.Sprintf("sandboxd_agents{status=%q}", status), counts[status])
	}
}
