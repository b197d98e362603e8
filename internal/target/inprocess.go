package target

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/valyala/fasthttp"
)

var errTooSlow = errors.New("the handler took longer than the timeout")

// inProcess is a connection to Inputs.Handler. The handler runs within Write, on the
// caller's task, so that it may wait on a virtual clock.
type inProcess struct {
	net.Conn
	inputs  *Inputs
	timeout time.Duration
	ctx     fasthttp.RequestCtx
	request bytes.Reader
	reader  *bufio.Reader
	reply   bytes.Buffer
}

func (o *origin) takeInProcess() *connection {
	o.mu.Lock()
	defer o.mu.Unlock()
	if last := len(o.idleInProcess) - 1; last >= 0 {
		c := o.idleInProcess[last]
		o.idleInProcess = o.idleInProcess[:last]
		return c
	}
	stream := &inProcess{inputs: o.inputs, timeout: o.timeout}
	stream.reader = bufio.NewReaderSize(&stream.request, usualHeaders)
	return &connection{stream: stream, reader: bufio.NewReaderSize(stream, usualHeaders)}
}

func (o *origin) giveBackInProcess(c *connection) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.reusable() {
		o.idleInProcess = append(o.idleInProcess, c)
	}
}

func (p *inProcess) Write(request []byte) (int, error) {
	p.request.Reset(request)
	p.reader.Reset(&p.request)
	if err := p.ctx.Request.Read(p.reader); err != nil {
		return 0, err
	}
	p.ctx.Response.Reset()
	began := p.inputs.Clock.Now()
	p.inputs.Handler(&p.ctx)
	if p.inputs.Clock.Now()-began > p.timeout {
		return 0, errTooSlow
	}
	p.writeReply()
	return len(request), nil
}

// writeReply leaves out the Date that fasthttp would add, which means nothing in virtual time.
func (p *inProcess) writeReply() {
	response := &p.ctx.Response
	response.Header.SetContentLength(len(response.Body()))
	fmt.Fprintf(&p.reply, "HTTP/1.1 %d \r\n", response.StatusCode())
	for name, value := range response.Header.All() {
		fmt.Fprintf(&p.reply, "%s: %s\r\n", name, value)
	}
	p.reply.WriteString("\r\n")
	if !p.ctx.IsHead() {
		p.reply.Write(response.Body())
	}
}

func (p *inProcess) Read(into []byte) (int, error) { return p.reply.Read(into) }

func (*inProcess) SetDeadline(time.Time) error { return nil }

func (*inProcess) Close() error { return nil }
