//go:build !race && unix

package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

const (
	checkout = "../../.."
	module   = "github.com/cachedrill/cachedrill"
)

func TestSweepArchive(t *testing.T) {
	slow.Skip(t)
	const version = "v0.0.1-test"
	name := "cachedrill_" + version + "_" + runtime.GOOS + "_" + runtime.GOARCH
	pack := func(zone string) (dir string, archive []byte) {
		dir = t.TempDir()
		// Trimmed paths would have everything compiled again, down to the runtime.
		run(t, checkout, []string{"RELEASE_GOFLAGS=-trimpath=false", "TZ=" + zone},
			"scripts/release", "--version", version, "--platform", runtime.GOOS+"/"+runtime.GOARCH, "--out", dir)
		return dir, read(t, dir, name+".tar.gz")
	}
	dir, archive := pack("UTC")
	if _, again := pack("Asia/Tokyo"); !slices.Equal(archive, again) {
		t.Error("the same source gave two different archives")
	}
	if got, want := string(read(t, dir, "SHA256SUMS")), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name); got != want {
		t.Errorf("SHA256SUMS is %q, want %q", got, want)
	}
	run(t, dir, nil, "tar", "xzf", name+".tar.gz")
	binary := filepath.Join(dir, name, "cachedrill")
	if runtime.GOOS == "linux" {
		file, err := elf.Open(binary)
		check(t, err)
		defer file.Close()
		if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("the binary needs a dynamic loader")
		}
	}
	if !slices.Equal(read(t, dir, name, "LICENSE"), read(t, checkout, "LICENSE")) {
		t.Error("the archive has another licence")
	}
	info, err := buildinfo.ReadFile(binary)
	check(t, err)
	owed := []string{"Go/LICENSE", "uplot/LICENSE", "Leon Sorokin", "/NOTICE\n"}
	for _, linked := range info.Deps {
		owed = append(owed, linked.Path+"@"+linked.Version+"/")
	}
	given := string(read(t, dir, name, "NOTICES"))
	for _, notice := range owed {
		if !strings.Contains(given, notice) {
			t.Errorf("NOTICES lacks %q", notice)
		}
	}
	// The rest uses the binary as a CI job installs it.
	job := t.TempDir()
	run(t, checkout, []string{"CACHEDRILL_VERSION=" + version, "CACHEDRILL_SOURCE=" + dir}, "ci/install.sh", job)
	if !slices.Equal(read(t, job, "job.sh"), read(t, checkout, "ci", "job.sh")) {
		t.Error("the archive has another job.sh")
	}
	runsFlashSale(t, filepath.Join(job, "cachedrill"), version)
}

func TestSweepGoInstall(t *testing.T) {
	slow.Skip(t)
	repository, bin := t.TempDir(), t.TempDir()
	env := []string{
		"GOBIN=" + bin, "GOPRIVATE=github.com/cachedrill", "GOSUMDB=off", "GOFLAGS=-modcacherw",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	// A repository of its own has the files as they are now, whatever the checkout's history is or lacks.
	source, err := filepath.Abs(checkout)
	check(t, err)
	run(t, repository, env, "git", "init", "--quiet")
	run(t, source, env, "git", "--git-dir", filepath.Join(repository, ".git"), "--work-tree", ".", "add", ".")
	run(t, repository, env, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", repository)
	commit := run(t, repository, env, "git", "rev-parse", "HEAD")[:12]

	// A module cache of its own would have every dependency compiled again.
	forgetAfterwards(t, run(t, bin, nil, "go", "env", "GOMODCACHE"), commit)
	run(t, bin, env, "go", "install", module+"/cmd/cachedrill@"+commit)
	runsFlashSale(t, filepath.Join(bin, "cachedrill"), commit)
}

// forgetAfterwards takes what installing the commit adds out of the module cache again.
func forgetAfterwards(t *testing.T, cache, commit string) {
	clone := filepath.Join(cache, "cache", "vcs", fmt.Sprintf("%x", sha256.Sum256([]byte("git3:https://"+module))))
	downloads := filepath.Join(cache, "cache", "download", module)
	patterns := []string{filepath.Join(cache, module+"@*"+commit), filepath.Join(downloads, "@v", "*"+commit+".*")}
	for _, shared := range []string{clone, clone + ".info", clone + ".lock", downloads} {
		if _, err := os.Stat(shared); err != nil {
			patterns = append(patterns, shared)
		}
	}
	t.Cleanup(func() {
		for _, pattern := range patterns {
			paths, err := filepath.Glob(pattern)
			check(t, err)
			for _, path := range paths {
				check(t, os.RemoveAll(path))
			}
		}
	})
}

// runsFlashSale uses the binary in an empty folder, without an environment or any other program.
func runsFlashSale(t *testing.T, binary, version string) {
	dir := t.TempDir()
	exits := func(line string, codes ...int) string {
		t.Helper()
		command := exec.Command(binary, strings.Fields(line)...)
		command.Dir, command.Env = dir, []string{}
		text, err := command.CombinedOutput()
		if !slices.Contains(codes, command.ProcessState.ExitCode()) {
			t.Fatalf("%s: %v, want exit code %v\n%s", line, err, codes, text)
		}
		return string(text)
	}
	if got := exits("--version", 0); !strings.Contains(got, version) {
		t.Errorf("%q is not version %s", got, version)
	}
	exits("simulate flash-sale --out defended", 0)
	exits("simulate flash-sale --naive --out naive", 1)
	if got := gjson.GetBytes(read(t, dir, "naive", "summary.json"), `assertions.#(metric=="stale_window").verdict`).Str; got != "fail" {
		t.Errorf("without defences, stale_window is %q", got)
	}
	// Starved of CPU, a real run may come to any verdict. It must come to one, and plan its load.
	exits("run flash-sale --out real --scale 0.01 --set duration=2s --set chaos=[] --set workloads.price-change.at=500ms --set workloads.nightly=null "+
		`--set assertions=[{"metric":"stale_window","max":"1s"}]`, 0, 1, 3)
	if got := gjson.GetBytes(read(t, dir, "real", "summary.json"), "load.planned").Int(); got < 50 {
		t.Errorf("the real run planned %d requests", got)
	}
	if !strings.Contains(string(read(t, dir, "real", "report.html")), "uPlot") {
		t.Error("the report lacks its charts")
	}
}

func run(t *testing.T, dir string, env []string, line ...string) string {
	t.Helper()
	command := exec.Command(line[0], line[1:]...)
	command.Dir = dir
	// Under a git hook, these would lead git to the checkout's own repository.
	command.Env = append(slices.DeleteFunc(command.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") }), env...)
	text, err := output(command)
	check(t, err)
	return text
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return content
}
