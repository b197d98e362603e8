package valkeyctl

import (
	"errors"
	"io"
	"net"
	"regexp"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// nodeError has words that are safe to show, and keeps its cause for inspection.
type nodeError struct {
	text  string
	cause error
}

func (e *nodeError) Error() string { return e.text }
func (e *nodeError) Unwrap() error { return e.cause }

func (n *nodes) explain(address string, err error) error {
	if err == nil {
		return nil
	}
	// A server that does not know HELLO or AUTH quotes their arguments back.
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	if n.server.password != "" {
		text = strings.ReplaceAll(text, n.server.password, "***")
	}
	return &nodeError{address + ": " + text + n.remedy(err), err}
}

var deniedCommand = regexp.MustCompile(`NOPERM.* run the '([^']+)' command`)

const grantKeys = "; grant the user ~cachedrill:*"

func (n *nodes) remedy(err error) string {
	text := err.Error()
	switch command := deniedCommand.FindStringSubmatch(text); {
	case deniedAccess(err):
		return "; check the user and password in " + n.login
	case command != nil:
		return "; grant the user +" + command[1]
	case strings.Contains(text, "NOPERM"):
		return grantKeys
	case strings.Contains(text, "READONLY"):
		return "; give the URL of the primary, not of a replica"
	case strings.Contains(text, "unknown command"), strings.Contains(text, "unknown subcommand"):
		return "; the server is too old for that command, or has it disabled or renamed"
	case strings.Contains(text, "x509:"), strings.Contains(text, "tls:"):
		return "; check ca, cert and server_name in cache.tls"
	default:
		return ""
	}
}

// forKeys words a refusal for the application's keys in place of cachedrill's own.
func forKeys(err error, name string) error {
	if err == nil || !strings.HasSuffix(err.Error(), grantKeys) {
		return err
	}
	return errors.New(strings.TrimSuffix(err.Error(), grantKeys) + "; grant the user a key pattern that covers ~" + name)
}

func deniedAccess(err error) bool { return says(err, "NOAUTH") || says(err, "WRONGPASS") }

func says(err error, words string) bool { return err != nil && strings.Contains(err.Error(), words) }

// refusal is the server's own error reply, if err is one.
func refusal(err error) (*valkey.ValkeyError, bool) { return errors.AsType[*valkey.ValkeyError](err) }

// unreachable reports whether nothing answered, as when a server is dead or paused.
func unreachable(err error) bool {
	failure, failed := errors.AsType[net.Error](err)
	op, _ := errors.AsType[*net.OpError](err)
	return failed && failure.Timeout() || op != nil && op.Op == "dial"
}

func hungUp(err error) bool {
	_, broke := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || broke && !unreachable(err)
}

// redirect reads a MOVED or ASK reply from the node at asked.
func redirect(err error, asked string) (address string, asking, ok bool) {
	reply, refused := refusal(err)
	if !refused {
		return "", false, false
	}
	fields := strings.Fields(reply.Error())
	if len(fields) != 3 || fields[0] != "MOVED" && fields[0] != "ASK" {
		return "", false, false
	}
	colon := strings.LastIndex(fields[2], ":")
	if colon < 0 {
		return "", false, false
	}
	return announced(fields[2][:colon], fields[2][colon+1:], asked), fields[0] == "ASK", true
}

func redirected(err error) bool {
	_, _, ok := redirect(err, "")
	return ok
}

// announced is a node's address. One that announces no host is on the host that was asked.
func announced(host, port, asked string) string {
	if host == "" {
		host, _, _ = net.SplitHostPort(asked)
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), port)
}
