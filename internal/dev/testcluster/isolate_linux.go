package testcluster

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const isolatedMark = "TESTCLUSTER_ISOLATED"

// Host is an address at which pods can reach servers that the test starts.
const Host = "10.0.0.1"

// Isolate runs the calling top-level test again in a network that leads nowhere, because the API
// server will not proxy to a pod on loopback. It returns true in that copy, and false once the
// copy has ended, along with every process that it started.
func Isolate(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedMark) != "" {
		err := errors.Join(
			unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
			unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
			raiseLoopback(),
			addAddress(netip.MustParseAddr(Host)))
		if err != nil {
			t.Fatalf("setting up the test's namespaces: %v", err)
		}
		return true
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	selection := "^" + t.Name() + "$"
	if _, subtests, found := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); found {
		selection += "/" + subtests
	}
	again := exec.Command(self, "-test.run="+selection, "-test.v", "-test.parallel=16", "-test.timeout=5m")
	again.Env = append(os.Environ(), isolatedMark+"=1", "TMPDIR="+t.TempDir(), "NO_PROXY=*", "no_proxy=*")
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID, Pdeathsig: unix.SIGKILL}
	if os.Geteuid() != 0 {
		again.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		again.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		again.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	// Linux signals the child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := again.CombinedOutput()
	t.Logf("\n%s", output)
	var failed *exec.ExitError
	if errors.As(err, &failed) {
		t.Fatal(err)
	} else if err != nil {
		t.Fatalf("this test needs Linux namespaces: %v; run it as root, or allow unprivileged user namespaces", err)
	}
	return false
}

func configure(device string, change func(socket int, request *unix.Ifreq) error) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	return change(socket, request)
}

func raiseLoopback() error {
	return configure("lo", func(socket int, request *unix.Ifreq) error {
		request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
		return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	})
}

func addAddress(address netip.Addr) error {
	return configure(fmt.Sprintf("lo:%x", address.AsSlice()), func(socket int, request *unix.Ifreq) error {
		return errors.Join(
			request.SetInet4Addr(address.AsSlice()), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request),
			request.SetInet4Addr([]byte{255, 255, 255, 255}), unix.IoctlIfreq(socket, unix.SIOCSIFNETMASK, request))
	})
}
