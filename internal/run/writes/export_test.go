package writes

// This package's tests keep every reply in the scratch file. Those of the engine and the command keep theirs in memory.
func init() { heldFreely, smallReply = 0, 0 }

// LoseReplies empties the scratch file, as a failing disk might.
func (ks *Keys) LoseReplies() error { return ks.replies.file.Truncate(0) }
