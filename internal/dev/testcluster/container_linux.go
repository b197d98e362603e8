package testcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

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
