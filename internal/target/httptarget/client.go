// Package httptarget sends a run's reads and writes to a service, over HTTP/1.1 or HTTP/2.
package httptarget

import (
	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

// Client is a target.Target that speaks HTTP/1.1 or HTTP/2.
type Client = target.HTTP

// New compiles the routes. It makes no lookup or connection, and runs no command.
func New(config *target.Config, inputs target.Inputs) (*Client, error) {
	return target.NewHTTP(config, inputs)
}

// NewInProcess is New for a client whose requests go to handler, in place of the network.
func NewInProcess(config *target.Config, inputs target.Inputs, handler fasthttp.RequestHandler) (*Client, error) {
	inputs.Handler = handler
	return New(config, inputs)
}

// Check validates the target block without any lookup or connection.
func Check(config *target.Config, inputs target.Inputs) error { return config.Validate(inputs) }
