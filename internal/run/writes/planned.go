package writes

// PlannedValues is what a follower needs to know a written value.
func (ks *Keys) PlannedValues() string { return "" }

// UsePlannedValues takes in the leader's PlannedValues.
func (ks *Keys) UsePlannedValues(string) error { return nil }
