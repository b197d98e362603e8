package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"syscall"
)

// nginxConfig moves every path that a distribution compiles in to the server's own folder.
const nginxConfig = `daemon off;
%s
pid nginx.pid;
lock_file nginx.lock;
error_log stderr notice;
error_log error.log warn;
worker_rlimit_nofile 16384;
# A busy worker that accepts one connection a turn keeps new ones waiting for seconds.
events { worker_connections 8192; multi_accept on; }
http {
access_log access.log;
client_body_temp_path body.tmp;
proxy_temp_path proxy.tmp;
fastcgi_temp_path fastcgi.tmp;
uwsgi_temp_path uwsgi.tmp;
scgi_temp_path scgi.tmp;
%s
}
`

// Nginx is a web server with one worker.
type Nginx struct {
	workspace *Workspace
	port      int
}

// StartNginx starts a server with the directives that httpBlock returns inside its http block.
// They must listen on 127.0.0.1 and the given port. Relative paths start from Dir.
func StartNginx(ctx context.Context, httpBlock func(port int) string) (*Nginx, error) {
	if err := supported(); err != nil {
		return nil, err
	}
	program, err := findNginx()
	if err != nil {
		return nil, err
	}
	w, err := newWorkspace("nginx", nil, syscall.SIGTERM)
	if err != nil {
		return nil, err
	}
	n := &Nginx{workspace: w}
	err = w.OnFreePorts(1, func(ports []int) error {
		n.port = ports[0]
		config := filepath.Join(w.Dir, "nginx.conf")
		if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, nginxUser(), httpBlock(n.port)), 0o600); err != nil {
			return err
		}
		p, err := w.Start("nginx", program, "-p", w.Dir, "-c", config, "-e", "stderr")
		if err != nil {
			return err
		}
		return p.AwaitLog(ctx, "start worker process ")
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting nginx: %w", err), w.Close())
	}
	return n, nil
}

func findNginx() (string, error) {
	// Debian keeps it off the PATH of ordinary users.
	for _, path := range append(Find("nginx"), "/usr/sbin/nginx") {
		if executable(path) {
			return path, nil
		}
	}
	return "", errors.New("nginx is not installed; " + installHint("nginx", "nginx", "nginx"))
}

// nginxUser keeps root's worker from becoming nobody, who cannot enter the private folder.
func nginxUser() string {
	if os.Geteuid() != 0 {
		return ""
	}
	if group, err := user.LookupGroupId("0"); err == nil {
		return "user root " + group.Name + ";"
	}
	return "user root;"
}

// URL reaches the server over plain HTTP.
func (n *Nginx) URL() string { return "http://" + Address(n.port) }

// Dir is the server's folder, which holds access.log and error.log.
func (n *Nginx) Dir() string { return n.workspace.Dir }

// Close ends the server and removes its folder. It is safe to repeat.
func (n *Nginx) Close() error { return n.workspace.Close() }
