package logs

import (
	"fmt"
	"strings"
	"testing"
)

func TestCloudFrontGivesTheTargetAsItWasSent(t *testing.T) {
	const header = "#Fields: date time cs-method cs-uri-stem cs-uri-query\n2026-03-01\t14:05:00\tGET\t"
	for logged, sent := range map[string]string{
		"/%7Eann\tf%5Bid%5D=1%7C2": "/~ann?f[id]=1|2", "/%257Eann\tf%255Bid%255D=1": "/%7Eann?f%5Bid%5D=1",
		"/a%20b%23c%2F%C3%A9\t-": "/a%20b%23c%2F%C3%A9", "/100%2525\tq=5%25&r=%": "/100%25?q=5%25&r=%",
	} {
		if got := shown(Config{Log: saved(t, header+logged)}); got != "14:05:00 "+sent+" 0" {
			t.Errorf("%s: got %s, want %s", logged, got, sent)
		}
	}
}

func TestCaddyDurationFormats(t *testing.T) {
	for duration, arrival := range map[string]string{
		`62.5`: "14:03:58", `"1m2.5s"`: "14:03:58", `"850.2µs"`: "14:05:00", `62500`: "14:05:00", `-3.5`: "14:05:00", `null`: "14:05:00",
	} {
		line := `{"ts":1772373900.75,"request":{"method":"GET","uri":"/a"},"status":200,"duration":` + duration + "}"
		if got := shown(Config{Log: saved(t, line)}); got != arrival+" /a 200" {
			t.Errorf("%s: got %s, want %s", duration, got, arrival)
		}
	}
}

func TestAWebSocketIsNoReadAndDoesNotStartTheLog(t *testing.T) {
	const (
		alb   = `%s 2026-03-01T14:05:01.0Z app/x/1 192.0.2.1:1 - 0 0 0 %d - 1 2 "GET http://h:80/a HTTP/1.1" "-" - - arn "-" "-" "-" 0 2026-03-01T%s.5Z "forward"` + "\n"
		caddy = `{"ts":1772373901.75,"request":{"method":"%s","uri":"/a"},"status":%d,"duration":%.2f}` + "\n"
	)
	for _, log := range []string{
		fmt.Sprintf(alb, "ws", 101, "09:00:00") + fmt.Sprintf(alb, "http", 200, "14:05:00"),
		fmt.Sprintf(caddy, "GET", 101, 7200.25) + fmt.Sprintf(caddy, "CONNECT", 200, 7200.25) + fmt.Sprintf(caddy, "GET", 200, 1.25),
	} {
		if got := shown(Config{Log: saved(t, log), To: "1m"}); got != "14:05:00 /a 200" {
			t.Errorf("got %s from\n%s", got, log)
		}
	}
}

func TestMonitorAsTheServerSendsIt(t *testing.T) {
	wire := "+" + strings.ReplaceAll(strings.TrimSpace(fixture("monitor")), "\n", "\r\n+")
	if got, want := shown(Config{Log: saved(t, wire)}), shown(Config{Log: saved(t, fixture("monitor"))}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
