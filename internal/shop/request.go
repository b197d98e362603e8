package shop

import "errors"

// Request is one read of a product's page.
type Request struct {
	ID string
	// Client is who asks, or empty if it did not say.
	Client string
}

// The reasons for which a request is not admitted.
var (
	// ErrAbsent is for a product known not to exist. The reader gets that as an answer, not as an error.
	ErrAbsent = errors.New("no such product")
	// ErrMalformed is for an id that no product could have.
	ErrMalformed = errors.New("the id is malformed")
	// ErrLimited is for a client that has used up its rate.
	ErrLimited = errors.New("too many requests")
)

func rejection(reason error) (Answer, error) {
	if errors.Is(reason, ErrAbsent) {
		return Answer{}, nil
	}
	return Answer{}, reason
}
