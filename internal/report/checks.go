package report

// readBacks counts the reads that followed their own write.
func (r Run) readBacks() (count int64) {
	for _, write := range r.Recording.Writes {
		if write.ReadBack != nil {
			count++
		}
	}
	return count
}

// writeChecks words the reads that checked on writes, and is empty if there were none.
func (r Run) writeChecks() string {
	audited := map[string]bool{}
	for _, audit := range r.Recording.Audits {
		audited[audit.Key] = true
	}
	return join(", ", ifAny(r.readBacks(), "read back"), ifAny(len(audited), "checked in the store"))
}
