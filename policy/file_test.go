package policy

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const sample = `# A policy.
[network]
allow = [
  "docs.example.com", # the manual
  "*.internal",
]
allow_private = ["db.corp.example:5432"]
allow_virtual = ["api.corp"]
deny = ["gist.github.com", "10.0.0.0/8"]
capture = "proxy-env"
pool = "100.64.0.0/16"

[files]
read = ["~/data sets", "/opt/a\"b"]
write = ["../cache"]

[process]
env = ["CI", "TOKEN=hunter2,x"]
nested_namespaces = false
`

func parse(t *testing.T, text string) File {
	t.Helper()
	file, err := Parse([]byte(text), "p.toml", "/base/project")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func values(file File) (list []string) {
	for _, entry := range file.Entries() {
		list = append(list, entry.Key+"="+entry.Value)
	}
	return list
}

func TestEveryEntryKnowsItsLine(t *testing.T) {
	want := []Entry{
		{"network.allow", "docs.example.com", "p.toml:4"},
		{"network.allow", "*.internal", "p.toml:5"},
		{"network.allow_private", "db.corp.example:5432", "p.toml:7"},
		{"network.allow_virtual", "api.corp", "p.toml:8"},
		{"network.deny", "gist.github.com", "p.toml:9"},
		{"network.deny", "10.0.0.0/8", "p.toml:9"},
		{"network.capture", "proxy-env", "p.toml:10"},
		{"network.data_path", "auto", "default"},
		{"network.pool", "100.64.0.0/16", "p.toml:11"},
		{"files.read", "~/data sets", "p.toml:14"},
		{"files.read", `/opt/a"b`, "p.toml:14"},
		{"files.write", "/base/cache", "p.toml:15"},
		{"process.env", "CI", "p.toml:18"},
		{"process.env", "TOKEN=<hidden>", "p.toml:18"},
		{"process.nested_namespaces", "false", "p.toml:19"},
	}
	got := slices.DeleteFunc(parse(t, sample).Entries(), func(e Entry) bool { return e.Origin == "default" && e.Key != "network.data_path" })
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + sample,
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":           utf16,
		"no final newline": strings.TrimSpace(sample),
		"capitals":         strings.NewReplacer("network", "Network", "deny", "DENY", "proxy", "Proxy").Replace(sample),
	} {
		if got := parse(t, text); !reflect.DeepEqual(got, parse(t, sample)) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestDottedKeysAndInlineTablesAreTables(t *testing.T) {
	got := values(parse(t, "network.deny = ['a']\nfiles = {read = ['/x']}"))
	if want := values(fromFlags(t, "--deny a --ro /x")); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestABadFileNamesItsLineAndFix(t *testing.T) {
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"[network]\nalow = []", 2, `unknown key "network.alow" | did you mean allow?`},
		{"[network]\nallow-private = []", 2, "did you mean allow_private?"},
		{"[network]\nsomething = 1", 2, "the keys here are allow, "},
		{"[files]\nrw = []", 2, "did you mean write?"},
		{"allow = []", 1, "put allow below [network]"},
		{"[files]\ndeny = []", 2, "put deny below [network]"},
		{"\n[networks]", 2, "did you mean [network]?"},
		{"[network.allow]", 1, "write allow = ... below [network]"},
		{"[[network]]", 1, "write [network]"},
		{"network = 1", 1, "a table, not a number"},
		{"[network]\ndeny = ['a']\nDeny = ['b']", 3, "already on line 2"},
		{"[network]\n[files]\n[network]", 3, "already on line 1"},
		{"[network]\nallow = 'a'", 2, "must be a list, not text"},
		{"[network]\nallow = [\n'a',\n443]", 4, "must be text, not a number"},
		{"[network]\nallow = [\n'a',\n'b:0']", 4, "1 to 65535"},
		{"[network]\nallow = [\n'a'\n'b']\n\n", 4, "not valid TOML"},
		{"[network]\nallow = [a.test]\n#\n", 2, "straight quotes"},
		{"[network]\nallow = ['a',\n", 2, "not valid TOML"},
		{"# a\r[network]\rallow = []", 1, "line endings"},
		{"[network]\rallow = []", 1, "line endings"},
		{"```toml\n[network]", 1, "backticks"},
		{"[network]\nallow\u00a0= []", 2, "U+00A0"},
		{"[network]\nallow = [\u201ca\u201d]", 2, "U+201C"},
		{"\n# caf\xe9\n", 2, "save the file as UTF-8"},
		{"[network]\ncapture = 'tun'", 2, "auto, transparent, proxy-env"},
		{"[network]\npool = '10.0.0.0/30'", 2, "between /8 and /24"},
		{"[network]\npool = 'fd00::/16'", 2, "not IPv4"},
		{"[network]\npool = '10.0.0.1/16'", 2, "bits set"},
		{"[network]\npool = '127.0.0.0/16'", 2, "loopback"},
		{"[files]\nread = ['']", 2, "empty"},
		{"[files]\nread = ['~bob/x']", 2, "another user"},
		{"[files]\nread = ['$HOME/x']", 2, "write ~"},
		{"[process]\nenv = ['TOKEN hunter2']", 2, "NAME=VALUE"},
		{"[process]\nnested_namespaces = 'no'", 2, "true or false"},
		{"x = " + strings.Repeat("[", 100_000), 1, "nested"},
	} {
		_, err := Parse([]byte(c.text), "p.toml", "/")
		got := explain(t, err)
		if !strings.HasPrefix(got, fmt.Sprintf("p.toml:%d: ", c.line)) ||
			!strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.50q: got %q, want line %d and %q", c.text, got, c.line, c.want)
		}
	}
}

func TestMergeAddsListsAndKeepsTheLastSetting(t *testing.T) {
	got := Merge(parse(t, sample), fromFlags(t, "--allow a,b --network transparent --rw out"), Merge())
	network := got.Network
	if len(network.Allow) != 4 || network.Allow[3].Origin.String() != "--allow" ||
		network.Capture.Value != CaptureTransparent || network.DataPath.Value != DataPathAuto ||
		network.Pool.Origin.Line != 11 || got.Process.NestedNamespaces.Value {
		t.Errorf("got %+v", got)
	}
	var paths []string
	for _, path := range slices.Concat(got.Files.Read, got.Files.Write) {
		paths = append(paths, path.Expand("/home/u"))
	}
	if want := []string{"/home/u/data sets", `/opt/a"b`, "/base/cache", "/cwd/out"}; !slices.Equal(paths, want) {
		t.Errorf("got %q", paths)
	}
	if empty := Merge(); !empty.Process.NestedNamespaces.Value || empty.Network.Pool.Value.String() != fakeRange {
		t.Errorf("the defaults are %+v", empty)
	}
}

func TestABadFlagIsNamed(t *testing.T) {
	for _, flag := range []Flag{{"--network", "x"}, {"--deny", ""}, {"--unheard-of", "x"}} {
		if _, err := FromFlags("/", flag); !strings.HasPrefix(explain(t, err), flag.Name+": ") {
			t.Errorf("got %v", err)
		}
	}
}

func TestShownTOMLLoadsAgainAndHidesValues(t *testing.T) {
	file := Merge(parse(t, sample), fromFlags(t, "--ro /a\x1b[2J"))
	text := file.TOML()
	if strings.Contains(text, "hunter2") || strings.Contains(text, "\x1b") ||
		!slices.Equal(values(parse(t, text)), values(file)) {
		t.Errorf("got %q", text)
	}
}

func TestAFileSurvivesGobAndJSON(t *testing.T) {
	file := Merge(parse(t, sample))
	var viaGob, viaJSON File
	var buf bytes.Buffer
	data, err := json.Marshal(file)
	err = errors.Join(err, json.Unmarshal(data, &viaJSON),
		gob.NewEncoder(&buf).Encode(file), gob.NewDecoder(&buf).Decode(&viaGob))
	if err != nil || !reflect.DeepEqual(viaGob, file) || !reflect.DeepEqual(viaJSON, file) ||
		viaGob.Process.Env[1].Value != "hunter2,x" {
		t.Errorf("%v\n%+v\n%+v", err, viaGob, viaJSON)
	}
}

func TestRelativePathsStartFromTheFilesRealFolder(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err = errors.Join(err, os.MkdirAll(dir+"/a/b", 0o700), os.Symlink("a/b", dir+"/link"),
		os.WriteFile(dir+"/a/b/p.toml", []byte(sample), 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for path, want := range map[string]string{"link/p.toml": dir + "/a/cache", pipe(t, sample, true): filepath.Dir(dir) + "/cache"} {
		if file, err := Load(path); err != nil || file.Files.Write[0].Expand("/") != want {
			t.Errorf("%s: got %v, %v", path, file.Files.Write, err)
		}
	}
}

// pipe returns a path like the one that a shell gives for <(...).
func pipe(t *testing.T, text string, finished bool) string {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	if _, err := w.WriteString(text); err != nil {
		t.Fatal(err)
	}
	if finished {
		w.Close()
	}
	return fmt.Sprint("/dev/fd/", r.Fd())
}

func TestWhatIsNoPolicyIsRefusedWithoutHanging(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(syscall.Mkfifo(dir+"/fifo", 0o600),
		os.WriteFile(dir+"/huge", nil, 0o600), os.Truncate(dir+"/huge", MaxFileSize+1)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		dir: "folder", "/dev/zero": "device", dir + "/huge": "32 MiB", dir + "/fifo": "nothing was written",
	} {
		if _, err := Load(path); !strings.Contains(explain(t, err), want) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	if _, err := Load(dir + "/missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if _, _, err := read(pipe(t, "#", false), time.Millisecond); err == nil || !strings.Contains(err.Cause, "did not end") {
		t.Errorf("a stalled pipe gave %v", err)
	}
}
