package target

// Tap is shown requests as they went over the wire, so that the user can see why one failed. It is safe for concurrent use.
type Tap interface {
	// WantsAll reports whether it is to be shown every request. It is asked for each, so it takes no lock.
	WantsAll() bool
	// WantsFailure reports whether it has yet to be shown a request of the route that failed for this cause.
	WantsFailure(route, cause string) bool
	// Show may keep the transcript.
	Show(Transcript)
}

// Transcript is one request and what came of it. Any part may hold secrets.
type Transcript struct {
	// Route is the key in the target block that describes the request, such as reads.page.
	Route string
	// Key is the id that the request is about, if any.
	Key string
	// Private has the values that its session took from replies, which are to be masked whatever they look like.
	Private []string
	// Origin is the scheme, host and port that the request went to.
	Origin string
	Sent   Preview
	// Got is empty if no whole reply came. Its body is cut after MaxTranscriptBody bytes.
	Got Raw
	// Cause is set if the request failed, and comes from a small set. Problem is the cause with its details.
	Cause, Problem string
	// Leaked says that the reply holds what belongs to another key or persona.
	Leaked bool
}

// MaxTranscriptBody leaves room for a page's head, which comes before any text that is worth showing.
const MaxTranscriptBody = 64 << 10
