package fault

// UndoKeys lists the key by which each type of fault's undo is recognised.
func UndoKeys() (keys []string) {
	for _, k := range kinds {
		if k.undo.decode != nil {
			keys = append(keys, k.undo.path[len(k.undo.path)-1])
		}
	}
	return keys
}
