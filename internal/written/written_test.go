package written

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestFollowAgreesWithTheStandardLibrary(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(top+"/a/b/a", 0o755); err != nil {
		t.Fatal(err)
	}
	for link, text := range map[string]string{
		"up": "a/b/..", "a/abs": top + "/a/b", "a/b/up": "../..", "a/loop": "loop", "b": "a/abs/a", "a/gone": "nowhere",
	} {
		if err := os.Symlink(text, filepath.Join(top, link)); err != nil {
			t.Fatal(err)
		}
	}
	names := rapid.SampledFrom([]string{"a", "a", "b", "up", "abs", "loop", "gone", ".", "..", ""})
	rapid.Check(t, func(t *rapid.T) {
		path := top + "/" + strings.Join(rapid.SliceOfN(names, 0, 5).Draw(t, "names"), "/")
		want, wantErr := filepath.EvalSymlinks(path)
		got, err := Follow(path)
		if exists := err == nil && got.Info != nil; exists != (wantErr == nil) || exists && got.Path != want {
			t.Fatalf("Follow(%s) = %+v, %v; want %s, %v", path, got, err, want, wantErr)
		}
	})
}

func TestLinksInAWrittenFolderMayNotLeadOutOfIt(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{
		os.MkdirAll(top+"/project/sub", 0o755), os.Mkdir(top+"/project-two", 0o755),
		os.Symlink("sub", top+"/project/in"), os.Symlink("../project-two", top+"/project/out"),
		os.Symlink("project/out", top+"/trusted"), Open(top + "/record").Add(top + "/project"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for path, allowed := range map[string]bool{
		"/project/in": true, "/project/in/new": true, "/project/out": false, "/project/out/new": false, "/trusted": false,
	} {
		if _, err := Open(top + "/record").Resolve(top + path); (err == nil) != allowed {
			t.Errorf("Resolve(%s): %v; want allowed = %t", path, err, allowed)
		}
	}
}
