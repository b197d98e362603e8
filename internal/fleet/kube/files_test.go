package kube

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/profile"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFilesResolveInThePod(t *testing.T) {
	home, elsewhere, pod := t.TempDir(), t.TempDir(), t.TempDir()
	token, _ := json.Marshal(write(t, filepath.Join(elsewhere, "token"), "hunter2hunter2"))
	write(t, filepath.Join(home, "my keys.tsv"), "sku\tprice\nsock\t1\nshoe\t2\n")
	line := `10.0.0.1 - - [01/Mar/2026:10:00:00 +0000] "GET /p/sock HTTP/1.1" 200 5 "-" "` + strings.Repeat("a", 4000) + "\"\n"
	large := strings.Repeat(line, 270)
	write(t, filepath.Join(home, "drill", "logs", "a.log"), line)
	write(t, filepath.Join(home, "drill", "logs", "b.log"), large)
	text := []byte(`
duration: 1s
target: {url: "http://127.0.0.1:1", token: {file: ` + string(token) + `}, headers: {X-Token: "${token}"}, reads: {product: {path: "/p/${id}"}}}
keys: {file: ../my keys.tsv, column: sku}
workloads: [{name: past, type: replay, log: "logs/*.log"}]
assertions: [{metric: error_ratio, max: 1%}]`)
	here, err := profile.Parse(filepath.Join(home, "drill", "p.yaml"), text, profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Pack(here, here.Dir(), false); err == nil || !strings.Contains(err.Error(), "as logs/b.log, and add --volume") {
		t.Fatalf("without a volume: %v", err)
	}
	files, err := Pack(here, here.Dir(), true)
	if err != nil || !slices.Equal(files.OnVolume, []string{"logs/b.log"}) || len(files.plain) != 2 || len(files.private) != 1 {
		t.Fatalf("%v: %v on the volume, %d plain, %d private", err, files.OnVolume, len(files.plain), len(files.private))
	}
	for volume, contents := range map[string]map[string][]byte{filesVolume: files.plain, secretVolume: files.private, claimVolume: {"logs/b.log": []byte(large)}} {
		for name, content := range contents {
			write(t, filepath.Join(pod, volume, name), string(content))
		}
	}
	there, err := profile.Parse(filepath.Join(pod, filesVolume, "p.yaml"), text, profile.Options{Set: files.Set})
	if err != nil {
		t.Fatal(err)
	}
	if there.Catalog().ID(2) != "shoe" || len(there.Workloads[0].Log.Log) != 2 || filepath.Dir(there.Target.Token.File) != filepath.Join(pod, secretVolume) {
		t.Errorf("the pod has the key %q, the logs %v and the token %s", there.Catalog().ID(2), there.Workloads[0].Log.Log, there.Target.Token.File)
	}
	err = CheckVolume(filepath.Join(pod, filesVolume), files.Sizes)
	if err != nil {
		t.Error(err)
	}
	write(t, filepath.Join(pod, claimVolume, "logs", "b.log"), large[len(line):])
	err = CheckVolume(filepath.Join(pod, filesVolume), files.Sizes)
	if err == nil || !strings.Contains(err.Error(), "b.log has") {
		t.Errorf("with an older copy on the volume: %v", err)
	}
}

type withTLS struct {
	Blocks map[string]*tlsconfig.Config `yaml:"blocks"`
}

func TestCertificatesTravelOnceAndOnlyInTheSecret(t *testing.T) {
	dir := t.TempDir()
	both := write(t, filepath.Join(dir, "both.pem"), "certificate and key")
	files, err := Pack(withTLS{map[string]*tlsconfig.Config{"a": {Cert: both, Key: both}, "b": nil}}, dir, false)
	want := []string{`blocks.a.cert="../secret/1-both.pem"`, `blocks.a.key="../secret/1-both.pem"`}
	if err != nil || !slices.Equal(files.Set, want) || len(files.private) != 1 || len(files.plain) != 0 {
		t.Errorf("%v: %+v", err, files)
	}
	for want, blocks := range map[string]map[string]*tlsconfig.Config{
		"does not fit in a Secret": {"a": {CA: write(t, filepath.Join(dir, "huge.pem"), strings.Repeat("x", objectLimit+1))}},
		"an ordinary file":         {"a": {CA: dir}},
		"it is read here":          {"a": {CA: filepath.Join(dir, "missing")}},
		"no dot in its name":       {"a.b": {CA: both}},
	} {
		if _, err := Pack(withTLS{blocks}, dir, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (Run{Spec: make([]byte, objectLimit), Files: files}).Fits(); err == nil {
		t.Error("a profile and a certificate of over 1 MiB together were accepted")
	}
}
