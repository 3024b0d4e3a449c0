package integration

import (
	"testing"
)

const virtualAPI = "api.internal"

func TestAnAgentReachesAVirtualHostOnAnotherMachine(t *testing.T) {
	f := newFleet(t)
	builder, laptop := f.join("builder"), f.join("laptop")
	laptop.need("curl")
	server := builder.serveHTTP("127.0.0.1", 8080, hello)
	builder.sandboxd("service", "register", "API", "--port", "8080", "--protocol", "http").ok()
	builder.sandboxd("virtual-host", "add", "Api.Internal.", "api").ok()
	laptop.awaitOutput(true, virtualAPI, "virtual-host", "list")

	laptop.sh("curl -sS http://api.internal/").fails()
	server.wantAccepts(0)
	laptop.sh("curl -sS http://API.internal/; echo; echo $SANDBOXD_MACHINE $SANDBOXD_WORKSPACE", "--name", "coder", "--allow", virtualAPI).
		prints(greeting + "\nlaptop default")
	server.wantAccepts(1)
	wantEqual(t, "DNS queries", len(laptop.DNS.Queries()), 0)

	sent := laptop.awaitRecord("the connection's end", func(r record) bool { return r.Agent == "coder" && r.DurationMS != nil })
	served := builder.awaitRecord("the connection's end", func(r record) bool { return r.Agent == "coder@laptop" && r.DurationMS != nil })
	wantEqual(t, "routes", sent.Route+" "+served.Route, "virtual served")
	wantEqual(t, "host", served.Host, virtualAPI)
	wantEqual(t, "bytes sent", served.BytesSent, int64(len(server.received())))
	wantEqual(t, "bytes on both machines", [2]int64{sent.BytesSent, sent.BytesReceived}, [2]int64{served.BytesSent, served.BytesReceived})

	wantContains(t, laptop.sandboxd("service", "probe", "api").ok().stdout, "on builder answered HTTP 200")
	laptop.exec("curl", "-sS", "--proxy", laptop.proxyURL().String(), "http://api.internal/").prints(greeting)
}
