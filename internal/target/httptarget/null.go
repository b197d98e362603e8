package httptarget

// AcceptNull implements target.NullAccepter.
func (h *Client) AcceptNull(route int) { h.reads[route].extractor.AcceptNull() }
