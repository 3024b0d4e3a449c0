package layout

import (
	"cmp"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"sandboxd/netns"
)

// trustDir holds the host's trust stores with the sandbox's own authority added.
const trustDir = "/.sandboxd/trust"

// systemBundles are where distributions keep their roots.
func systemBundles() []string {
	return []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	}
}

// Trust has the sandbox's programs accept an authority, given in DER, besides
// those that they accept on the host. It returns the roots in the user's SSL_CERT_FILE.
//
// Each store is copied with the authority added. Variables name the copies, and
// they are also mounted over the originals, for programs that heed none.
func (l *Layout) Trust(authority []byte) (userRoots []byte) {
	t := &truster{Layout: l, copies: map[string]trustStore{}}
	own := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority})
	extend := func(old []byte) []byte { return slices.Concat(old, []byte("\n"), own) }
	alone := t.write("authority.pem", own)

	var system trustStore
	for _, path := range systemBundles() {
		if store := t.copy(path, "pem", extend); system.path == "" {
			system = store
		}
	}
	user := t.copy(l.planner.Environ.Get("SSL_CERT_FILE"), "pem", extend)
	for _, name := range append(trustVariables(), "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS", "DENO_CERT") {
		fallback := cmp.Or(user.path, system.path, alone)
		switch name {
		case "SSL_CERT_DIR":
			continue
		case "NODE_EXTRA_CA_CERTS", "DENO_CERT": // which add to the program's own roots
			fallback = alone
		}
		l.Environ.Set(name, cmp.Or(t.copy(l.Environ.Get(name), "pem", extend).path, fallback))
	}
	for _, path := range t.keystores() {
		t.copy(path, "jks", func(old []byte) []byte { return keystoreWith(old, system.original, authority) })
	}
	return user.original
}

type truster struct {
	*Layout
	copies map[string]trustStore // by the original's real path
}

type trustStore struct {
	path     string // of the copy
	original []byte
}

func (t *truster) write(name string, data []byte) string {
	path := trustDir + "/" + name
	t.Mounts = append(t.Mounts, netns.Mount{Kind: netns.File, Target: path, Data: data})
	return path
}

// copy takes only a file that the sandbox can see anyway.
func (t *truster) copy(path, extension string, extend func([]byte) []byte) trustStore {
	const most = 16 << 20
	if !filepath.IsAbs(path) {
		return trustStore{}
	}
	to, err := t.planner.written.Resolve(path)
	if err != nil || to.Info == nil || !to.Info.Mode().IsRegular() || to.Info.Size() > most || !t.planner.shows(to.Path) ||
		t.planner.cover(to.Path).Kind == netns.Mirror && to.Info.Mode()&0o004 == 0 {
		return trustStore{}
	}
	if store, ok := t.copies[to.Path]; ok {
		return store
	}
	file, err := os.Open(to.Path)
	if err != nil {
		return trustStore{}
	}
	defer file.Close()
	store := trustStore{original: make([]byte, to.Info.Size())}
	opened, err := file.Stat()
	if err != nil || !os.SameFile(opened, to.Info) { // another sandbox may be writing there
		return trustStore{}
	}
	if _, err := io.ReadFull(file, store.original); err != nil {
		return trustStore{}
	}
	store.path = t.write(fmt.Sprintf("roots-%d.%s", len(t.copies)+1, extension), extend(store.original))
	t.copies[to.Path] = store
	if !t.planner.cover(to.Path).Writable {
		t.Mounts = append(t.Mounts, netns.Mount{Kind: netns.Alias, Source: store.path, Target: to.Path})
	}
	return store
}

// keystores lists those of the system's Java, of JAVA_HOME and of the java on
// PATH. The only variable that Java heeds makes it print a line at each start.
func (t *truster) keystores() []string {
	paths := []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}
	homes := []string{t.Environ.Get("JAVA_HOME")}
	for _, dir := range filepath.SplitList(t.Environ.Get("PATH")) {
		if _, err := os.Stat(dir + "/java"); err == nil {
			java, _ := filepath.EvalSymlinks(dir + "/java")
			homes = append(homes, filepath.Dir(filepath.Dir(java)))
			break
		}
	}
	for _, home := range homes {
		if filepath.IsAbs(home) {
			paths = append(paths, home+"/lib/security/cacerts", home+"/jre/lib/security/cacerts")
		}
	}
	return paths
}
