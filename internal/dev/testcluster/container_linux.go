package testcluster

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
)

// container reads the manifest, and prepares the volumes.
func (p *Pod) container() (container, error) {
	spec, image, trouble := p.manifest.Get("spec.containers.0"), p.namespace.cluster.image, p.namespace.trouble[p.index]
	setting := func(name string) gjson.Result {
		if own := spec.Get("securityContext." + name); own.Exists() {
			return own
		}
		return p.manifest.Get("spec.securityContext." + name)
	}
	entry := programs + "/" + filepath.Base(image.Program)
	c := container{
		Root: filepath.Join(p.dir, "root"), Hostname: cmp.Or(p.manifest.Get("spec.hostname").Str, p.Name), Dir: cmp.Or(spec.Get("workingDir").Str, "/"),
		User: cmp.Or(int(setting("runAsUser").Int()), nobody), Group: cmp.Or(int(setting("runAsGroup").Int()), nobody), VolumeGroup: int(setting("fsGroup").Int()),
		ReadOnly: setting("readOnlyRootFilesystem").Bool(), Ahead: trouble.Ahead,
		Mounts:   []mount{{From: image.Program, To: entry, ReadOnly: true}},
		Resolver: fmt.Sprintf("nameserver %s\nsearch %s.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n", Host, p.namespace.Name),
	}
	// A released binary has no C resolver.
	values := map[string]string{"PATH": programs, "HOSTNAME": c.Hostname, "GODEBUG": "netdns=go"}
	for _, variable := range spec.Get("env").Array() {
		value, err := p.valueOf(variable, values)
		if err != nil {
			return c, err
		}
		values[variable.Get("name").Str] = value
	}
	for name, value := range values {
		c.Env = append(c.Env, name+"="+value)
	}
	if !spec.Get("command").Exists() {
		c.Args = []string{entry}
	}
	for _, word := range append(spec.Get("command").Array(), spec.Get("args").Array()...) {
		c.Args = append(c.Args, expand(word.Str, values))
	}
	c.Args = append(c.Args, trouble.Args...)
	for _, use := range spec.Get("volumeMounts").Array() {
		from, readOnly, err := p.volume(use.Get("name").Str, c.VolumeGroup)
		if err != nil {
			return c, err
		}
		c.Mounts = append(c.Mounts, mount{filepath.Join(from, use.Get("subPath").Str), use.Get("mountPath").Str, readOnly || use.Get("readOnly").Bool()})
	}
	return c, nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]+\)`)

func expand(text string, values map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, known := values[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}

func (p *Pod) valueOf(variable gjson.Result, earlier map[string]string) (string, error) {
	source := variable.Get("valueFrom")
	secret, field := source.Get("secretKeyRef"), source.Get("fieldRef.fieldPath").Str
	switch table, key, isEntry := strings.Cut(field, "['"); {
	case !source.Exists():
		return expand(variable.Get("value").Str, earlier), nil
	case secret.Exists():
		entries, err := p.entries(secret.Get("name").Str)
		value, found := entries[secret.Get("key").Str]
		if err == nil && !found {
			err = fmt.Errorf("the Secret has no key %s", secret.Get("key"))
		}
		return string(value), err
	case field == "status.podIP":
		return p.address.String(), nil
	case field == "spec.nodeName":
		return nodeName, nil
	case isEntry:
		return p.manifest.Get(table).Map()[strings.TrimSuffix(key, "']")].Str, nil
	case field != "":
		return p.manifest.Get(field).Str, nil
	}
	return "", fmt.Errorf("the stand-in for the kubelet cannot supply %s", source.Raw)
}

// entries reads a Secret.
func (p *Pod) entries(name string) (map[string][]byte, error) {
	found, err := p.namespace.cluster.call(http.MethodGet, p.namespace.path("secrets/"+name), nil)
	if err != nil {
		return nil, err
	}
	entries := map[string][]byte{}
	for key, value := range found.Get("data").Map() {
		entries[key], err = base64.StdEncoding.DecodeString(value.Str)
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (p *Pod) volume(name string, group int) (folder string, readOnly bool, err error) {
	volume := p.manifest.Get(fmt.Sprintf("spec.volumes.#(name==%q)", name))
	folder = filepath.Join(p.dir, "volumes", name)
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o755)); err != nil {
		return "", false, err
	}
	switch claim := volume.Get("persistentVolumeClaim"); {
	case volume.Get("emptyDir").Exists():
		return folder, false, os.Chmod(folder, 0o777)
	case volume.Get("secret").Exists():
		return folder, true, p.project(folder, volume.Get("secret.secretName").Str, volume.Get("secret"), group)
	case claim.Exists():
		_, err := p.namespace.cluster.call(http.MethodGet, p.namespace.path("persistentvolumeclaims/"+claim.Get("claimName").Str), nil)
		return p.namespace.claimFolder(claim.Get("claimName").Str), claim.Get("readOnly").Bool(), err
	}
	return "", false, fmt.Errorf("the stand-in for the kubelet cannot mount %s", volume.Raw)
}

// project lays files out as the kubelet does: each name is a link into ..data.
func (p *Pod) project(folder, name string, source gjson.Result, group int) error {
	entries, err := p.entries(name)
	if err != nil {
		return err
	}
	files := entries
	if items := source.Get("items").Array(); len(items) > 0 {
		files = map[string][]byte{}
		for _, item := range items {
			files[item.Get("path").Str] = entries[item.Get("key").Str]
		}
	}
	mode := fs.FileMode(source.Get("defaultMode").Int())
	if group != 0 {
		mode |= 0o440
	}
	for name, content := range files {
		path := filepath.Join(folder, "..data", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, mode), os.Chmod(path, mode)); err != nil {
			return err
		}
		if hasOtherUsers() {
			if err := os.Chown(path, 0, group); err != nil {
				return err
			}
		}
		top, _, _ := strings.Cut(name, "/")
		if err := os.Symlink(filepath.Join("..data", top), filepath.Join(folder, top)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

const (
	// runtimeName is what the test binary is called while it turns itself into a container.
	runtimeName = "testcluster-runtime"
	nobody      = 65534
	programs    = "/usr/local/bin"
)

type container struct {
	Root, Dir, Hostname, Resolver string
	Args, Env                     []string
	Mounts                        []mount
	User, Group, VolumeGroup      int
	ReadOnly                      bool
	Ahead                         time.Duration
}

type mount struct {
	From, To string
	ReadOnly bool
}

// startContainer starts the first process of a PID namespace, so that its children end with it.
func (p *Pod) startContainer() (*os.Process, error) {
	c, err := p.container()
	if err != nil {
		return nil, err
	}
	orders, err := json.Marshal(c)
	if err := errors.Join(err, os.MkdirAll(c.Root, 0o755), addAddress(p.address)); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	return os.StartProcess("/proc/self/exe", []string{runtimeName}, &os.ProcAttr{
		Env:   []string{"CONTAINER=" + string(orders)},
		Files: []*os.File{nil, log, log},
		Sys:   &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS},
	})
}

// Only the first thread can set up a time namespace, and init runs on it.
func init() {
	if os.Args[0] != runtimeName {
		return
	}
	var c container
	err := json.Unmarshal([]byte(os.Getenv("CONTAINER")), &c)
	if err == nil {
		err = c.enter()
	}
	fmt.Fprintln(os.Stderr, "starting the container:", err)
	os.Exit(128)
}

// hasOtherUsers is false in a user namespace made without root, where a pod has to run as its only user.
func hasOtherUsers() bool {
	mapping, _ := os.ReadFile("/proc/self/uid_map") // without one, there is no such namespace
	return !strings.HasSuffix(string(mapping), " 1\n")
}

// enter returns only on failure.
func (c container) enter() error {
	if err := c.buildRoot(); err != nil {
		return err
	}
	if c.Ahead != 0 {
		offset := fmt.Appendf(nil, "monotonic %d 0", int(c.Ahead.Seconds()))
		if err := errors.Join(unix.Unshare(unix.CLONE_NEWTIME), os.WriteFile("/proc/self/timens_offsets", offset, 0)); err != nil {
			return fmt.Errorf("moving the clock: %w", err)
		}
	}
	if err := errors.Join(unix.Sethostname([]byte(c.Hostname)), unix.Chroot(c.Root), os.Chdir(c.Dir), os.Setenv("PATH", programs)); err != nil {
		return err
	}
	if hasOtherUsers() {
		groups := []int{c.Group}
		if c.VolumeGroup != 0 {
			groups = append(groups, c.VolumeGroup)
		}
		if err := errors.Join(syscall.Setgroups(groups), syscall.Setgid(c.Group), syscall.Setuid(c.User)); err != nil {
			return err
		}
	}
	program, err := exec.LookPath(c.Args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, c.Args, c.Env)
}

func (c container) buildRoot() error {
	unix.Umask(0o022)
	in := func(path string) string { return filepath.Join(c.Root, path) }
	err := errors.Join(
		unix.Mount("tmpfs", c.Root, "tmpfs", 0, "mode=755"),
		os.Mkdir(in("etc"), 0o755), os.WriteFile(in("etc/resolv.conf"), []byte(c.Resolver), 0o644),
		os.WriteFile(in("etc/hosts"), []byte("127.0.0.1 localhost\n"), 0o644),
		os.Mkdir(in("proc"), 0o755), unix.Mount("proc", in("proc"), "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""))
	if err != nil {
		return err
	}
	mounts := []mount{{From: "/dev/null", To: "/dev/null"}}
	// A test binary is linked against the C library.
	for _, folder := range []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"} {
		if _, err := os.Stat(folder); err == nil {
			mounts = append(mounts, mount{folder, folder, true})
		}
	}
	for _, m := range append(mounts, c.Mounts...) {
		if err := bind(m.From, in(m.To), m.ReadOnly); err != nil {
			return fmt.Errorf("mounting %s: %w", m.To, err)
		}
	}
	if c.ReadOnly {
		return makeReadOnly(c.Root)
	}
	return nil
}

func bind(from, to string, readOnly bool) error {
	source, err := os.Stat(from)
	if err != nil {
		return err
	}
	if source.IsDir() {
		err = os.MkdirAll(to, 0o755)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, nil, 0o644))
	}
	if err := errors.Join(err, unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "")); err != nil || !readOnly {
		return err
	}
	return makeReadOnly(to)
}

func makeReadOnly(path string) error {
	return unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
