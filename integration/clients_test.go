package integration

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"sandboxd/integration/lab"
)

// tryClient runs a script, where $1 is a host name, for an allowed name and
// then a denied one. Both lead to the server, which must see only the first.
func tryClient(h *host, server *mock, port int, script, want string) {
	h.t.Helper()
	h.nameSites()
	args := []string{"--allow-private", hostPort(api, port), "--", "sh", "-ec", script, "client"}
	h.run(append(args, api)...).prints(want)
	accepts := server.accepts()
	h.run(append(args, other)...).fails()
	server.wantAccepts(accepts)
	h.logged("allow", api, port)
	h.logged("deny", other, port)
}

func TestHTTPClientsNeedNoSettings(t *testing.T) {
	t.Parallel()
	for program, c := range map[string]struct {
		script string
		ways   []way // proxy-env only for those that read proxy variables
	}{
		"probe":   {`probe get http://$1/`, []way{shortcut, rewrite, proxyEnv}},
		"python3": {`python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())' http://$1/`, []way{shortcut, rewrite, proxyEnv}},
		"node":    {`node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' http://$1/`, tunWays},
	} {
		t.Run(program, func(t *testing.T) {
			eachWay(t, c.ways, func(_ *testing.T, h *host) {
				h.need(program)
				tryClient(h, h.serveHTTP(lab.FarIP, 80, hello), 80, c.script, greeting)
			})
		})
	}
}

func TestJavaNeedsNoSettings(t *testing.T) {
	eachWay(t, tunWays, func(_ *testing.T, h *host) {
		h.need("java", "javac")
		h.write("Get.java", `import java.net.*; import java.net.http.*;
			class Get { public static void main(String[] args) throws Exception {
				var request = HttpRequest.newBuilder(URI.create(args[0])).build();
				System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
				System.exit(0);
			} }`)
		h.exec("javac", "-J-XX:TieredStopAtLevel=1", "Get.java").ok()
		tryClient(h, h.serveHTTP(lab.FarIP, 80, hello), 80, `java -XX:TieredStopAtLevel=1 Get http://$1/`, greeting)
	})
}

func TestDeniedClientFailsWithinASecond(t *testing.T) {
	eachWay(t, []way{shortcut, rewrite, proxyEnv}, func(t *testing.T, h *host) {
		withinASecond(t, "a denied request", func() { h.run("--", "probe", "get", "https://"+api).exits(1) })
		h.logged("deny", api, 443)
	})
}

func TestCurlOverTLS(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.need("curl")
		curl := "curl -fsS --cacert " + caFile
		if h.way == socks {
			curl += ` --proxy "$SANDBOXD_SOCKS"`
		}
		requests := make(chan string, 8)
		server := h.serveTLS(lab.FarIP, 443, func(w http.ResponseWriter, r *http.Request) {
			requests <- r.Host
			hello(w, r)
		})
		tryClient(h, server, 443, curl+" https://$1/", greeting)
		h.sh(curl+" --connect-to ::"+api+": https://fronted.example.com/", "--allow-private", api).fails()
		h.logged("deny", "fronted.example.com", 443)
		wantEqual(t, "requests", len(requests), 1)
	})
}

func TestNetcatSeesAClosedPortAsRefused(t *testing.T) {
	eachWay(t, tunWays, func(t *testing.T, h *host) {
		h.need("nc")
		tryClient(h, h.site(80, echo), 80, "nc -z $1 80", "")
		wantContains(t, h.sh("nc -vz "+api+" 443", "--allow-private", api).exits(1).stderr, "refused")
	})
}

func TestNpmInstallsFromARegistry(t *testing.T) {
	eachWay(t, []way{shortcut, rewrite, proxyEnv}, func(t *testing.T, h *host) {
		h.need("node", "npm")
		server := h.serveHTTP(lab.FarIP, 80, npmRegistry(t))
		tryClient(h, server, 80, `mkdir $1; cd $1; echo {} >package.json
			npm install --no-audit --no-update-notifier --fetch-retries 0 --registry http://$1/ pad >&2
			cat node_modules/pad/index.js`, greeting)
	})
}

func TestGoDownloadsAModule(t *testing.T) {
	eachWay(t, []way{shortcut, rewrite, proxyEnv}, func(t *testing.T, h *host) {
		h.need("go")
		const module = "example.com/pad@v1.0.0"
		server := h.serveHTTP(lab.FarIP, 80, goProxy(t))
		tryClient(h, server, 80, `export GOPROXY=http://$1 GOSUMDB=off GOMODCACHE=$HOME/$1
			go mod download `+module+`
			cat $GOMODCACHE/`+module+`/pad.go`, padSource)
	})
}

const padSource = "package pad\n\nconst Width = 8\n"

// npmRegistry serves the package pad.
func npmRegistry(t *testing.T) http.HandlerFunc {
	const manifest = `"name":"pad","version":"1.0.0"`
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, ".tgz") {
			fmt.Fprintf(w, `{"name":"pad","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{%s,"dist":{"tarball":"http://%s/pad.tgz"}}}}`, manifest, r.Host)
			return
		}
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		archive := tar.NewWriter(zipped)
		defer archive.Close()
		if err := archive.AddFS(fstest.MapFS{
			"package/package.json": {Data: []byte("{" + manifest + "}"), Mode: 0o644},
			"package/index.js":     {Data: []byte(greeting), Mode: 0o644},
		}); err != nil {
			t.Error(err)
		}
	}
}

// goProxy serves the module example.com/pad.
func goProxy(t *testing.T) http.HandlerFunc {
	const module, goMod = "example.com/pad@v1.0.0", "module example.com/pad\n"
	return func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch r.URL.Path {
		case "/example.com/pad/@v/v1.0.0.info":
			_, err = io.WriteString(w, `{"Version":"v1.0.0"}`)
		case "/example.com/pad/@v/v1.0.0.mod":
			_, err = io.WriteString(w, goMod)
		case "/example.com/pad/@v/v1.0.0.zip":
			archive := zip.NewWriter(w)
			defer archive.Close()
			var file io.Writer
			if file, err = archive.Create(module + "/pad.go"); err == nil {
				_, err = io.WriteString(file, padSource)
			}
		default:
			http.NotFound(w, r)
		}
		if err != nil {
			t.Error(err)
		}
	}
}
