package journal

// Mirror has every later record wait for catchUp, which copies the file so far to another
// machine. A record that could not be copied counts as not kept. Call it before the journal is shared.
func (j *Journal) Mirror(catchUp func() error) { j.catchUp = catchUp }
