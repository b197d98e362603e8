package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

const (
	ciProfile = `
duration: 1s
target:
  url: ${env:URL}
  reads: {item: {path: "/items/${id}", value: {json: cents}}}
  writes: {price: {method: PUT, path: "/items/${id}", body: "${value}", restore_from: item}}
keys: {count: 1}
workloads: [{name: browse, type: zipf, rate: 20/s}]
assertions: [{metric: error_ratio, max: 50%}]
`
	// changingFlags make a run that holds a changed price until it is stopped.
	changingFlags = "--set duration=10m\n--set workloads=[{name: browse, type: zipf, rate: 5/s}, {name: reprice, type: write, key: '1', at: 0s}]"
	originalPrice = "49"
	// customer is in each reply, beside the price. Only the journal may have it.
	customer    = "customer-7731@mail.example"
	archiveName = "cachedrill_v1.2.0_linux_" + runtime.GOARCH
)

// ciSite is a runner's machine, a release on it, and a service with one price.
type ciSite struct {
	t                    *testing.T
	start                func(*ciJob, string)
	home, source, sha256 string
	url                  string

	mu    sync.Mutex
	price string
	// failing has reads answered with an error.
	failing bool
}

// onEachRunner's tests are sweeps only to be spared the race detector: each job starts the binary several times.
func onEachRunner(t *testing.T, test func(*testing.T, *ciSite)) {
	slow.Skip(t)
	t.Parallel()
	for name, start := range map[string]func(*ciJob, string){"github": startOnGitHub, "gitlab": startOnGitLab} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newCISite(t, start))
		})
	}
}

func newCISite(t *testing.T, start func(*ciJob, string)) *ciSite {
	s := &ciSite{t: t, start: start, home: t.TempDir(), source: t.TempDir(), price: originalPrice}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL

	// A link to this test's own binary keeps the archive small. TestSweepArchive installs a real one.
	binary, err := exec.LookPath("cachedrill")
	must(t, err)
	script := textOf(t, "../../ci/job.sh")
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	packed := tar.NewWriter(compressed)
	must(t, packed.WriteHeader(&tar.Header{Name: archiveName + "/cachedrill", Typeflag: tar.TypeSymlink, Linkname: binary}))
	must(t, packed.WriteHeader(&tar.Header{Name: archiveName + "/job.sh", Mode: 0o755, Size: int64(len(script))}))
	_, err = io.WriteString(packed, script)
	must(t, errors.Join(err, packed.Close(), compressed.Close()))
	s.sha256 = fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))
	must(t, os.WriteFile(filepath.Join(s.source, archiveName+".tar.gz"), archive.Bytes(), 0o600))
	must(t, os.WriteFile(filepath.Join(s.source, "SHA256SUMS"), []byte(s.sha256+"  "+archiveName+".tar.gz\n"), 0o600))
	return s
}

func (s *ciSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.Method == http.MethodPut:
		s.price = string(body)
	case s.failing:
		http.Error(w, "##[warning]from the target\n::add-mask::FAIL", http.StatusInternalServerError)
	default:
		fmt.Fprintf(w, `{"cents": %s, "buyer": %q}`, s.price, customer)
	}
}

func (s *ciSite) breakReads() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing = true
}

func (s *ciSite) isChanged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.price != originalPrice
}

func (s *ciSite) wantChanged(want bool, j *ciJob) {
	s.t.Helper()
	if s.isChanged() != want {
		s.t.Fatalf("the price is changed: %t, want %t\n%s", !want, want, j.log())
	}
}

// job starts a job in a fresh checkout.
func (s *ciSite) job(inputs map[string]string, env ...string) *ciJob {
	j := &ciJob{t: s.t, workspace: s.t.TempDir(), inputs: map[string]string{"version": "v1.2.0", "source": s.source, "profile": "drill.yaml"}}
	maps.Copy(j.inputs, inputs)
	j.inputs["runs"] = strings.Replace(j.inputs["runs"], "WORKSPACE", j.workspace, 1)
	j.env = append([]string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "URL=" + s.url}, env...)
	must(s.t, os.WriteFile(filepath.Join(j.workspace, j.inputs["profile"]), []byte(ciProfile), 0o600))
	s.start(j, s.home)
	return j
}

// judged runs a job, and again if a stall of this machine left it inconclusive.
func (s *ciSite) judged(inputs map[string]string) *ciJob {
	j := s.job(inputs).end()
	for try := 0; j.code == int(exitInconclusive) && try < 10; try++ {
		j = s.job(inputs).end()
	}
	return j
}

// changingJob returns once its run has changed the price for good. The canary's write before that is put back at once.
func (s *ciSite) changingJob() *ciJob {
	j := s.job(map[string]string{"flags": changingFlags})
	for deadline := time.Now().Add(time.Minute); !s.loadHasWritten(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("the price never changed\n%s", j.log())
		}
	}
	return j
}

func (s *ciSite) loadHasWritten() bool {
	for _, path := range s.saved("recording.jsonl") {
		text, _ := os.ReadFile(path) // it may be a refused run's, and gone
		if bytes.Contains(text, []byte(`{"write":`)) && !bytes.Contains(text, []byte(`{"end":`)) {
			return s.isChanged()
		}
	}
	return false
}

// saved lists the files of this name that outlive the jobs.
func (s *ciSite) saved(name string) (paths []string) {
	_ = filepath.WalkDir(s.home, func(path string, _ os.DirEntry, _ error) error { // whatever could be read
		if filepath.Base(path) == name {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func (j *ciJob) wantReports(verdict string) {
	j.t.Helper()
	entries, err := os.ReadDir(j.artifact)
	must(j.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
		if strings.Contains(textOf(j.t, j.artifact, entry.Name())+j.log(), customer) {
			j.t.Errorf("%s or the log has the customer's address", entry.Name())
		}
	}
	if !slices.Equal(names, []string{"junit.xml", "report.html", "summary.json", "summary.md"}) {
		j.t.Fatalf("the artifact has %q\n%s", names, j.log())
	}
	if got := gjson.Get(textOf(j.t, j.artifact, "summary.json"), "verdict").Str; got != verdict || !strings.Contains(strings.ToLower(j.summary), verdict) {
		j.t.Errorf("the verdict is %q, want %q; the summary is\n%s", got, verdict, j.summary)
	}
}

func TestSweepCIPassesAndTakesInputsAsText(t *testing.T) {
	onEachRunner(t, func(t *testing.T, s *ciSite) {
		const hostile = `$(touch pwned) "; touch pwned; ' $HOME ${URL} \1 * ` + "`touch pwned`"
		j := s.judged(map[string]string{
			"profile": "-" + hostile + ".yaml", "name": hostile, "allow": "a.example,\n b.example\n", "allow-exec": "true",
			"flags":  "# a comment\r\n  --label note=" + hostile + "\r\n\r\n--label=more=a --b\n--seed 7",
			"sha256": strings.ToUpper(s.sha256) + "  " + archiveName + ".tar.gz",
		})
		j.want(0, "PASS")
		j.wantReports("pass")
		labels := gjson.Get(textOf(t, j.artifact, "summary.json"), "labels")
		for key, want := range map[string]string{"commit": "c0ffee", "build": "41.2", "note": hostile, "more": "a --b"} {
			if got := labels.Get(key).Str; got != want {
				t.Errorf("the label %s is %q, want %q", key, got, want)
			}
		}
		if _, err := os.Stat(filepath.Join(j.workspace, "pwned")); err == nil {
			t.Error("an input ran as a command")
		}
		runs := s.saved("recording.jsonl")
		if !strings.Contains(runs[0], hostile) || !strings.Contains(textOf(t, runs[0]), `"--allow=a.example,b.example","--allow-exec"`) {
			t.Errorf("%s lacks the name or the permissions", runs[0])
		}
	})
}

func TestSweepCIFailsAndKeepsTheTargetsTextFromTheRunner(t *testing.T) {
	onEachRunner(t, func(t *testing.T, s *ciSite) {
		s.breakReads()
		j := s.judged(map[string]string{"flags": "--label commit=deployed"})
		j.want(1, "##[warning]from the target")
		j.wantReports("fail")
		if got := gjson.Get(textOf(t, j.artifact, "summary.json"), "labels.commit").Str; got != "deployed" {
			t.Errorf("the user's own label gave way to %q", got)
		}
		if !slices.Contains(j.env, "GITHUB_ACTIONS=true") {
			return
		}
		heeded := j.log()
		for _, pause := range regexp.MustCompile(`::stop-commands::(\w{32})\n`).FindAllStringSubmatch(heeded, -1) {
			heeded = regexp.MustCompile("(?s)"+pause[0]+".*::"+pause[1]+"::\n").ReplaceAllString(heeded, "")
		}
		if strings.Contains(heeded, "##[") || strings.Contains(heeded, "::") {
			t.Errorf("GitHub would obey a command in\n%s", heeded)
		}
	})
}

func TestSweepCIRefusesBadInputs(t *testing.T) {
	onEachRunner(t, func(t *testing.T, s *ciSite) {
		mirror := httptest.NewTLSServer(http.StripPrefix("/tools/cachedrill/releases/download/v1.2.0", http.FileServer(http.Dir(s.source))))
		defer mirror.Close()
		ca := filepath.Join(t.TempDir(), "ca.pem")
		must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mirror.Certificate().Raw}), 0o600))
		releases := mirror.URL + "/tools/cachedrill/releases/download/v1.2.0/"
		refused := func(said string, inputs ...string) *ciJob {
			t.Helper()
			given := map[string]string{}
			for pair := range slices.Chunk(inputs, 2) {
				given[pair[0]] = pair[1]
			}
			j := s.job(given, "CURL_CA_BUNDLE="+ca, "GITHUB_SERVER_URL="+mirror.URL).end()
			j.want(2, said)
			return j
		}
		refused("must name one release", "version", "latest")
		refused("a character that no release has", "version", "v1/../$(id)")
		refused("could not be had", "version", "v1.3.0", "source", releases)
		refused("give sha256 too", "source", s.url)
		refused("not the expected one", "sha256", strings.Repeat("0", 64))
		refused("absolute path", "runs", "~/runs")
		refused("a line of its own", "flags", "--label a=b --seed 7")
		refused("would pass without a drill", "flags", "--help")
		refused("use allow and allow-exec", "flags", "--allow-exec")
		j := refused("in place of --out", "flags", "--out here", "source", releases)
		if !strings.Contains(j.summary, "no verdict") {
			t.Errorf("the summary of a refused job is %q", j.summary)
		}
		if slices.Contains(j.env, "GITHUB_ACTIONS=true") {
			refused("in place of --out", "flags", "--out here", "source", "")
		}
		refused("set runs to a folder outside it", "runs", "WORKSPACE/runs")

		must(t, os.WriteFile(filepath.Join(s.source, archiveName+".tar.gz"), []byte("another archive"), 0o600))
		refused("not the expected one", "source", releases)
		if runs := s.saved("recording.jsonl"); len(runs) > 0 {
			t.Errorf("a refused job made the run %s", runs[0])
		}
	})
}

func TestSweepCIUndoesWhenItIsCancelled(t *testing.T) {
	onEachRunner(t, func(_ *testing.T, s *ciSite) {
		j := s.changingJob()
		j.cancel()
		j.end()
		s.wantChanged(false, j)
		j.wantReports("inconclusive")

		// Only the first process is killed, and the drill goes on until the last step stops it.
		j = s.changingJob()
		must(s.t, j.drill.Process.Kill())
		j.end()
		s.wantChanged(false, j)
		j.wantReports("inconclusive")
	})
}

func TestSweepCIUndoesADeadJobButNotALivingOne(t *testing.T) {
	onEachRunner(t, func(t *testing.T, s *ciSite) {
		dead := s.changingJob()
		second := s.job(nil).end()
		second.want(2, "still going")
		s.wantChanged(true, second)

		// Its last step lacks a variable and cannot put the price back, so the journal still has the whole reply.
		dead.env = append(dead.env, "URL=")
		killTree(dead.drill.Process.Pid)
		dead.end()
		dead.wantReports("inconclusive")
		if !strings.Contains(dead.summary, "could not be undone") || !strings.Contains(textOf(t, s.saved("undo.jsonl")[0]), customer) {
			t.Fatalf("the summary or the journal does not have what is left\n%s", dead.log())
		}
		must(t, os.RemoveAll(dead.workspace))

		other := newCISite(t, s.start)
		elsewhere := s.job(nil, "URL="+other.url).end()
		elsewhere.want(4, "may be another system")
		s.wantChanged(true, elsewhere)
		if runs := s.saved("recording.jsonl"); len(runs) != 1 {
			t.Errorf("a job drilled although the system was still changed: %q", runs)
		}

		next := s.judged(nil)
		next.want(0, "PASS")
		s.wantChanged(false, next)
	})
}

func TestGitLabTemplateHasTheInstallScript(t *testing.T) {
	_, job := gitLabTemplate(t)
	if !strings.Contains(strings.Join(job.Script, "\n"), "<<'INSTALL'\n"+textOf(t, "../../ci/install.sh")+"INSTALL\n") {
		t.Error("ci/gitlab.yml has another script than ci/install.sh; copy it there")
	}
}
